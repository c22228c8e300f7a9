#include "datatype/type_signature.h"

#include "base/assert.h"

#include <stdlib.h>

static int64_t elements_of(const struct datatype *pattern)
{
    return pattern->members ? pattern->members->items[pattern->members->count].elements : 1;
}

void signature_repeat(struct datatype *datatype, const struct datatype *old)
{
    datatype->pattern = old->pattern;
    datatype->basic = old->basic;
    datatype->external_size = old->size > 0 ? datatype->size / old->size * old->external_size : 0;
}

static void members_append(struct members *members, const struct datatype *pattern, int64_t bytes)
{
    struct member *end = &members->items[members->count];
    if (members->count == 0 || end[-1].pattern != pattern) {
        end[0].pattern = pattern;
        end[1] = end[0];
        end++;
        members->count++;
    }
    end->position += bytes;
    end->elements += bytes / pattern->size * elements_of(pattern);
}

int signature_join(struct datatype *datatype, int64_t count, const int64_t *lengths,
                   struct datatype *const *types)
{
    struct members *members = calloc(1, sizeof *members + (count + 1) * sizeof(struct member));
    if (!members)
        return fail_no_memory("a datatype");
    for (int64_t i = 0; i < count; i++) {
        const struct datatype *type = types[i];
        if (lengths[i] == 0 || type->size == 0)
            continue;
        datatype->basic = members->count == 0 || datatype->basic == type->basic ? type->basic : NULL;
        datatype->external_size += lengths[i] * type->external_size;
        members_append(members, type->pattern, lengths[i] * type->size);
    }
    if (members->count > 1) {
        datatype->pattern = datatype;
        datatype->members = members;
    } else {
        datatype->pattern = members->items[0].pattern;
        free(members);
    }
    return MPI_SUCCESS;
}

enum measure { BY_BYTES, BY_ELEMENTS };

/* The member that holds a byte or a basic element of a pattern. */
static const struct member *member_at(const struct datatype *pattern, enum measure measure, int64_t index)
{
    const struct member *member = pattern->members->items;
    for (int64_t count = pattern->members->count; count > 1; count -= count / 2) {
        const struct member *middle = &member[count / 2];
        if ((measure == BY_BYTES ? middle->position : middle->elements) <= index)
            member = middle;
    }
    return member;
}

const struct datatype *type_signature_at(const struct datatype *datatype, int64_t position, int64_t *bytes)
{
    ASSERT(datatype->size > 0);
    const struct datatype *pattern = datatype->pattern;
    while (pattern->members) {
        position %= pattern->size;
        const struct member *member = member_at(pattern, BY_BYTES, position);
        *bytes = minimum(*bytes, member[1].position - position);
        position -= member->position;
        pattern = member->pattern;
    }
    return pattern;
}

int64_t datatype_elements_in_bytes(const struct datatype *datatype, int64_t bytes)
{
    if (datatype->size == 0)
        return 0;
    int64_t elements = 0;
    for (const struct datatype *pattern = datatype->pattern;;) {
        elements += bytes / pattern->size * elements_of(pattern);
        bytes %= pattern->size;
        if (bytes == 0 || !pattern->members)
            return bytes == 0 ? elements : -1;
        const struct member *member = member_at(pattern, BY_BYTES, bytes);
        elements += member->elements;
        bytes -= member->position;
        pattern = member->pattern;
    }
}

int64_t datatype_bytes_of_elements(const struct datatype *datatype, int64_t elements)
{
    if (datatype->size == 0)
        return 0;
    __int128 bytes = 0;
    for (const struct datatype *pattern = datatype->pattern;;) {
        bytes += (__int128)(elements / elements_of(pattern)) * pattern->size;
        elements %= elements_of(pattern);
        if (elements == 0)
            return bytes <= INT64_MAX ? (int64_t)bytes : -1;
        const struct member *member = member_at(pattern, BY_ELEMENTS, elements);
        bytes += member->position;
        elements -= member->elements;
        pattern = member->pattern;
    }
}
