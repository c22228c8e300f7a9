/* Rebuilds each distinct type that a datatype is made from once, from the predefined ones up. */
#include "datatype/file_representation.h"

#include <stdlib.h>

#include "base/assert.h"
#include "datatype/contents.h"

struct ancestor {
    struct datatype *original;
    struct datatype *rescaled;
};

struct ancestry {
    struct ancestor *ancestors; /* by depth */
    size_t count;
};

static int compare_depths(const void *left, const void *right)
{
    const struct datatype *a = ((const struct ancestor *)left)->original;
    const struct datatype *b = ((const struct ancestor *)right)->original;
    int64_t difference =
        a->depth != b->depth ? a->depth - b->depth : (int64_t)object_index(a) - object_index(b);
    return (difference > 0) - (difference < 0);
}

/* Links the type and all that it is made from into a ring through `next_visited`, which also marks them as
 * seen. Returns their number. */
static size_t link_ancestors(struct datatype *datatype)
{
    ASSERT(!datatype->next_visited);
    datatype->next_visited = datatype;
    struct datatype *last = datatype;
    struct datatype *type = datatype;
    size_t count = 0;
    do {
        for (int64_t i = 0; type->type_contents && i < type->type_contents->type_count; i++) {
            struct datatype *old = type->type_contents->types[i];
            if (old->next_visited)
                continue;
            old->next_visited = datatype;
            last->next_visited = old;
            last = old;
        }
        type = type->next_visited;
        count++;
    } while (type != datatype);
    return count;
}

/* Unlinks the ring even if memory runs out, and before any callback can run. */
static int list_ancestors(struct datatype *datatype, struct ancestry *ancestry)
{
    size_t count = link_ancestors(datatype);
    struct ancestor *ancestors = calloc(count, sizeof *ancestors);
    struct datatype *type = datatype;
    for (size_t i = 0; i < count; i++) {
        struct datatype *next = type->next_visited;
        type->next_visited = NULL;
        if (ancestors)
            ancestors[i].original = type;
        type = next;
    }
    if (!ancestors)
        return fail_no_memory("a datatype");
    qsort(ancestors, count, sizeof *ancestors, compare_depths);
    *ancestry = (struct ancestry){ancestors, count};
    return MPI_SUCCESS;
}

static int rebuild_predefined(struct ancestor *ancestor, datatype_sizer *sizer, void *context)
{
    int64_t size = 0;
    struct type_contents *contents;
    int error = sizer(ancestor->original->basic, context, &size);
    if (!error)
        error = type_contents_create(COMBINER_CONTIGUOUS, 0, &contents);
    if (error)
        return error;
    contents->values[0] = size;
    contents->types[0] = datatype_predefined(DATATYPE_BYTE);
    return datatype_build(contents, &ancestor->rescaled);
}

static int rebuild_derived(struct ancestor *ancestor, const struct ancestry *ancestry)
{
    const struct type_contents *original = ancestor->original->type_contents;
    struct type_contents *contents;
    int error = type_contents_create(original->combiner, type_contents_length(original), &contents);
    if (error)
        return error;
    memcpy(contents->values, original->values, contents->value_count * sizeof *contents->values);
    for (int64_t i = 0; i < contents->type_count; i++) {
        struct ancestor key = {original->types[i], NULL};
        const struct ancestor *old =
            bsearch(&key, ancestry->ancestors, ancestry->count, sizeof key, compare_depths);
        contents->types[i] = old->rescaled;
    }
    return datatype_build(contents, &ancestor->rescaled);
}

int datatype_rescale(struct datatype *datatype, datatype_sizer *sizer, void *context,
                     struct datatype **result)
{
    struct ancestry ancestry = {0};
    datatype_retain(datatype);
    int error = list_ancestors(datatype, &ancestry);
    for (size_t i = 0; i < ancestry.count && !error; i++) {
        struct ancestor *ancestor = &ancestry.ancestors[i];
        error = ancestor->original->is_predefined ? rebuild_predefined(ancestor, sizer, context)
                                                  : rebuild_derived(ancestor, &ancestry);
    }
    if (!error) {
        /* The one of greatest depth is the datatype itself. */
        *result = ancestry.ancestors[--ancestry.count].rescaled;
        (*result)->is_committed = true;
    }
    for (size_t i = 0; i < ancestry.count && ancestry.ancestors[i].rescaled; i++)
        datatype_release(ancestry.ancestors[i].rescaled);
    free(ancestry.ancestors);
    datatype_release(datatype);
    return error;
}
