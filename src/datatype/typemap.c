#include "datatype/typemap.h"

#include <inttypes.h>

static const struct type_shape empty;

static int64_t overflow(struct builder *builder)
{
    if (!builder->error)
        builder->error = fail(MPI_ERR_VALUE_TOO_LARGE, "the datatype's size or bounds do not fit in 64 bits");
    return 0;
}

static void check_allocation(struct builder *builder, bool has_succeeded)
{
    if (!has_succeeded && !builder->error)
        builder->error = fail_no_memory("a datatype");
}

static int64_t builder_add(struct builder *builder, int64_t left, int64_t right)
{
    int64_t sum;
    return __builtin_add_overflow(left, right, &sum) ? overflow(builder) : sum;
}

int64_t builder_multiply(struct builder *builder, int64_t left, int64_t right)
{
    int64_t product;
    return __builtin_mul_overflow(left, right, &product) ? overflow(builder) : product;
}

static int64_t builder_subtract(struct builder *builder, int64_t left, int64_t right)
{
    int64_t difference;
    return __builtin_sub_overflow(left, right, &difference) ? overflow(builder) : difference;
}

bool builder_require(struct builder *builder, int64_t value, int64_t least, int64_t most, const char *name,
                     int64_t index)
{
    if (builder->error)
        return false;
    if (value >= least && value <= most)
        return true;
    const char *relation = value < least ? "least" : "most";
    int64_t limit = value < least ? least : most;
    if (index == NO_INDEX)
        builder->error =
            fail(MPI_ERR_ARG, "%s is %" PRId64 ", but must be at %s %" PRId64, name, value, relation, limit);
    else
        builder->error = fail(MPI_ERR_ARG, "%s[%" PRId64 "] is %" PRId64 ", but must be at %s %" PRId64, name,
                              index, value, relation, limit);
    return false;
}

static bool has_bounds(const struct type_shape *shape)
{
    return shape->has_lower_marker || shape->has_upper_marker || shape->size > 0;
}

/* As shape_repeat, for a shape whose piece is tiled if it has more than one copy. */
static struct type_shape repeat_tiled(struct builder *builder, struct type_shape shape, int64_t count,
                                      int64_t stride)
{
    if (count <= 1)
        return count == 0 || builder->error ? empty : shape;
    int64_t span = builder_multiply(builder, count - 1, stride);
    if (has_bounds(&shape)) {
        shape.lower_bound = builder_add(builder, shape.lower_bound, minimum(span, 0));
        shape.upper_bound = builder_add(builder, shape.upper_bound, maximum(span, 0));
    }
    if (shape.size > 0) {
        shape.low = builder_add(builder, shape.low, minimum(span, 0));
        shape.high = builder_add(builder, shape.high, maximum(span, 0));
        shape.size = builder_multiply(builder, shape.size, count);
    }
    if (builder->error)
        return empty;
    shape.piece = piece_times(shape.piece, count);
    return shape;
}

struct type_shape shape_block(struct builder *builder, const struct datatype *datatype, int64_t count)
{
    struct type_shape shape = {
        .size = datatype->size,
        .low = datatype->true_lower_bound,
        .high = datatype->true_lower_bound + datatype->true_extent,
        .lower_bound = datatype->lower_bound,
        .upper_bound = datatype->lower_bound + datatype->extent,
        .has_lower_marker = datatype->has_lower_marker,
        .has_upper_marker = datatype->has_upper_marker,
        .piece = count > 1 ? datatype->stream : datatype->element,
    };
    return repeat_tiled(builder, shape, count, datatype->extent);
}

struct type_shape shape_repeat(struct builder *builder, struct type_shape shape, int64_t count,
                               int64_t stride)
{
    if (shape.size > 0 && count > 1)
        check_allocation(builder, piece_tile(&builder->datatype->layouts, &shape.piece, stride));
    return repeat_tiled(builder, shape, count, stride);
}

struct type_shape shape_move(struct builder *builder, struct type_shape shape, int64_t displacement)
{
    if (has_bounds(&shape)) {
        shape.lower_bound = builder_add(builder, shape.lower_bound, displacement);
        shape.upper_bound = builder_add(builder, shape.upper_bound, displacement);
    }
    if (shape.size > 0) {
        shape.low = builder_add(builder, shape.low, displacement);
        shape.high = builder_add(builder, shape.high, displacement);
        shape.piece.displacement = displacement_add(shape.piece.displacement, displacement);
    }
    return builder->error ? empty : shape;
}

struct type_shape shape_resize(struct builder *builder, struct type_shape shape, int64_t lower_bound,
                               int64_t extent)
{
    shape.has_lower_marker = true;
    shape.has_upper_marker = true;
    shape.lower_bound = lower_bound;
    shape.upper_bound = builder_add(builder, lower_bound, extent);
    return builder->error ? empty : shape;
}

struct shape_list shape_list_begin(struct builder *builder, int64_t count)
{
    struct shape_list list = {0};
    check_allocation(builder, piece_list_begin(&list.pieces, count));
    return list;
}

/* On each side, markers prevail over the bounds of data without them. */
static void join_bounds(struct type_shape *joined, const struct type_shape *shape)
{
    if (!has_bounds(shape))
        return;
    bool is_first = !has_bounds(joined);
    if (is_first || (shape->has_lower_marker && !joined->has_lower_marker))
        joined->lower_bound = shape->lower_bound;
    else if (shape->has_lower_marker == joined->has_lower_marker)
        joined->lower_bound = minimum(joined->lower_bound, shape->lower_bound);
    if (is_first || (shape->has_upper_marker && !joined->has_upper_marker))
        joined->upper_bound = shape->upper_bound;
    else if (shape->has_upper_marker == joined->has_upper_marker)
        joined->upper_bound = maximum(joined->upper_bound, shape->upper_bound);
    joined->has_lower_marker |= shape->has_lower_marker;
    joined->has_upper_marker |= shape->has_upper_marker;
}

void shape_list_append(struct builder *builder, struct shape_list *list, struct type_shape shape)
{
    struct type_shape *joined = &list->joined;
    join_bounds(joined, &shape);
    if (shape.size == 0)
        return;
    bool is_first = joined->size == 0;
    joined->low = is_first ? shape.low : minimum(joined->low, shape.low);
    joined->high = is_first ? shape.high : maximum(joined->high, shape.high);
    joined->size = builder_add(builder, joined->size, shape.size);
    if (!builder->error)
        piece_list_append(&list->pieces, shape.piece);
}

struct type_shape shape_list_end(struct builder *builder, struct shape_list *list)
{
    if (list->pieces.layout)
        check_allocation(builder,
                         piece_list_end(&builder->datatype->layouts, &list->pieces, &list->joined.piece));
    return builder->error ? empty : list->joined;
}

int builder_finish(struct builder *builder, struct type_shape shape)
{
    struct datatype *datatype = builder->datatype;
    datatype->size = shape.size;
    datatype->true_lower_bound = shape.low;
    datatype->true_extent = builder_subtract(builder, shape.high, shape.low);
    datatype->has_lower_marker = shape.has_lower_marker;
    datatype->has_upper_marker = shape.has_upper_marker;
    datatype->lower_bound = shape.lower_bound;
    datatype->extent = builder_subtract(builder, shape.upper_bound, shape.lower_bound);
    if (!shape.has_upper_marker && !builder->error) {
        /* The extent is rounded up to the alignment, as that of a C struct is. */
        int64_t padding = -datatype->extent & (datatype->alignment - 1);
        datatype->extent =
            builder_subtract(builder, builder_add(builder, shape.upper_bound, padding), shape.lower_bound);
    }
    datatype->is_run = piece_is_run(&shape.piece);
    datatype->is_contiguous = shape.size == 0 || (datatype->is_run && datatype->extent == shape.size);
    datatype->element = shape.piece;
    datatype->stream = shape.piece;
    check_allocation(builder, piece_tile(&datatype->layouts, &datatype->stream, datatype->extent));
    return builder->error;
}
