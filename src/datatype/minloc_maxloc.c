/* MPI_MINLOC and MPI_MAXLOC. */
#include "datatype/reduction_kernels.h"

#define LESS_CASE(format, type)                                                                              \
    case format: {                                                                                           \
        type a, b;                                                                                           \
        memcpy(&a, left, sizeof a);                                                                          \
        memcpy(&b, right, sizeof b);                                                                         \
        return a < b;                                                                                        \
    }

static ALWAYS_INLINE bool is_less(enum format format, const char *left, const char *right)
{
    switch (format) {
        LESS_CASE(FORMAT_INT16, int16_t)
        LESS_CASE(FORMAT_INT32, int32_t)
        LESS_CASE(FORMAT_INT64, int64_t)
        LESS_CASE(FORMAT_FLOAT, float)
        LESS_CASE(FORMAT_DOUBLE, double)
        LESS_CASE(FORMAT_LONG_DOUBLE, long double)
    default:
        return false;
    }
}

struct pairs {
    bool wants_least;
    const char *left;
    const char *right;
    char *result;
    int64_t count;
    int64_t stride;
    int64_t index_offset;
};

static ALWAYS_INLINE void select_pairs(struct pairs pairs, enum format value, enum format index)
{
    int64_t offset = pairs.index_offset;
    for (int64_t i = 0; i < pairs.count; i++) {
        const char *left = pairs.left + i * pairs.stride;
        const char *right = pairs.right + i * pairs.stride;
        char *result = pairs.result + i * pairs.stride;
        bool is_lower = is_less(value, left, right);
        bool is_tie = is_lower == is_less(value, right, left); /* equal, or one is not a number */
        bool left_wins =
            is_tie ? is_less(index, left + offset, right + offset) : is_lower == pairs.wants_least;
        const char *winner = left_wins ? left : right;
        memmove(result, winner, format_size(value));
        memmove(result + offset, winner + offset, format_size(index));
    }
}

void kernel_minloc_maxloc(uint32_t op, const struct datatype *pair, const void *left, const void *right,
                          void *result, int64_t count, bool is_packed)
{
    int64_t stride = is_packed ? pair->size : pair->extent;
    int64_t index_offset = (is_packed ? pair->size : pair->true_extent) - format_size(pair->index_format);
    struct pairs pairs = {op == OP_MINLOC, left, right, result, count, stride, index_offset};
    /* The common pairs get loops of their own, in which the formats are constants. */
    switch (pair->index_format == FORMAT_INT32 ? pair->format : FORMATS) {
    case FORMAT_INT32:
        select_pairs(pairs, FORMAT_INT32, FORMAT_INT32);
        break;
    case FORMAT_INT64:
        select_pairs(pairs, FORMAT_INT64, FORMAT_INT32);
        break;
    case FORMAT_FLOAT:
        select_pairs(pairs, FORMAT_FLOAT, FORMAT_INT32);
        break;
    case FORMAT_DOUBLE:
        select_pairs(pairs, FORMAT_DOUBLE, FORMAT_INT32);
        break;
    default:
        select_pairs(pairs, pair->format, pair->index_format);
    }
}
