/* A type signature is sent as the length of its period, then its runs: a basic type's index and a length. */
#include "inspect/check/type_matching.h"

#include "datatype/type_signature.h"

/* Only the start of a period with more runs is compared. */
enum { RUN_LIMIT = 4096 };

void type_matching_encode(struct writer *writer, const struct datatype *datatype, int64_t bytes)
{
    int64_t period = bytes > 0 ? datatype->pattern->size : 0;
    put_wide(writer, period);
    int64_t position = 0;
    for (int runs = 0; runs < RUN_LIMIT && position < minimum(period, bytes); runs++) {
        int64_t length = period - position;
        uint32_t index = object_index(type_signature_at(datatype, position, &length));
        put_number(writer, index < DATATYPE_PREDEFINED ? (int32_t)index : DATATYPE_BYTE);
        put_wide(writer, length);
        position += length;
    }
}

static bool is_untyped(const struct datatype *basic)
{
    return object_index(basic) == DATATYPE_BYTE || object_index(basic) == DATATYPE_PACKED;
}

static bool agree(const struct datatype *left, const struct datatype *right)
{
    return is_untyped(left) || is_untyped(right) ||
           (left->family == right->family && left->format == right->format);
}

/* Advances `*position` through one period of the sender's, up to `end`. */
static struct type_mismatch compare_period(struct reader runs, const struct datatype *received,
                                           int64_t *position, int64_t end)
{
    while (runs.left > 0 && !runs.failed && *position < end) {
        const struct datatype *sent =
            datatype_predefined(get_number(&runs, DATATYPE_NULL + 1, DATATYPE_2INTEGER));
        int64_t run_end = *position + minimum((int64_t)get_wide(&runs), end - *position);
        while (*position < run_end) {
            int64_t length = run_end - *position;
            const struct datatype *basic = type_signature_at(received, *position, &length);
            if (!agree(sent, basic))
                return (struct type_mismatch){*position, sent, basic};
            *position += length;
        }
    }
    return (struct type_mismatch){0};
}

/* Once both periods end together, the rest repeats what was compared. */
struct type_mismatch type_matching_compare(struct reader sent, const struct datatype *received, int64_t bytes)
{
    int64_t period = (int64_t)get_wide(&sent);
    for (int64_t position = 0; period > 0 && position < bytes;) {
        int64_t start = position;
        struct type_mismatch type_mismatch = compare_period(sent, received, &position, bytes);
        if (type_mismatch.sent || position - start < period || position % received->pattern->size == 0)
            return type_mismatch;
    }
    return (struct type_mismatch){0};
}
