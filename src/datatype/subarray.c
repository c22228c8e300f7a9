/* Each dimension is reduced to one form of selection, and these are applied from the fastest dimension on. */
#include "datatype/subarray.h"

#include <inttypes.h>

/* The part of one dimension of an array that is selected: blocks of `length` every `period`, from `start` to
 * before `end`. */
struct selection {
    int64_t size;
    int64_t start;
    int64_t end;
    int64_t length;
    int64_t period;
};

/* The arguments of MPI_Type_create_darray. */
struct darray {
    int64_t process_count;
    int64_t rank;
    int64_t dimensions;
    const int64_t *sizes;
    const int64_t *distributions;
    const int64_t *blocks;
    const int64_t *grid;
};

typedef struct selection selector(struct builder *builder, const struct type_contents *contents,
                                  int64_t dimension);

static struct selection select_subarray(struct builder *builder, const struct type_contents *contents,
                                        int64_t dimension)
{
    int64_t dimensions = contents->values[0];
    const int64_t *sizes = &contents->values[1];
    const int64_t *lengths = sizes + dimensions;
    const int64_t *starts = lengths + dimensions;
    int64_t size = sizes[dimension];
    int64_t length = lengths[dimension];
    int64_t start = starts[dimension];
    if (builder_require(builder, size, 1, INT64_MAX, "array_of_sizes", dimension) &&
        builder_require(builder, length, 0, size, "array_of_subsizes", dimension) &&
        builder_require(builder, start, 0, size - length, "array_of_starts", dimension))
        return (struct selection){
            .size = size, .start = start, .end = start + length, .length = length, .period = size};
    return (struct selection){0};
}

static struct darray darray_of(const struct type_contents *contents)
{
    const int64_t *values = contents->values;
    struct darray darray = {
        .process_count = values[0], .rank = values[1], .dimensions = values[2], .sizes = &values[3]};
    darray.distributions = darray.sizes + darray.dimensions;
    darray.blocks = darray.distributions + darray.dimensions;
    darray.grid = darray.blocks + darray.dimensions;
    return darray;
}

/* Every distribution is a cyclic one with some size of block. */
static int64_t cyclic_block(struct builder *builder, const struct darray *darray, int64_t dimension)
{
    int64_t size = darray->sizes[dimension];
    int64_t distribution = darray->distributions[dimension];
    int64_t block = darray->blocks[dimension];
    if (distribution == MPI_DISTRIBUTE_NONE)
        return size;
    if (distribution != MPI_DISTRIBUTE_BLOCK && distribution != MPI_DISTRIBUTE_CYCLIC)
        builder->error = fail(
            MPI_ERR_ARG, "array_of_distribs[%" PRId64 "] is %" PRId64 ", not an MPI_DISTRIBUTE_ constant",
            dimension, distribution);
    int64_t least = distribution == MPI_DISTRIBUTE_BLOCK ? (size - 1) / darray->grid[dimension] + 1 : 1;
    if (block == MPI_DISTRIBUTE_DFLT_DARG ||
        !builder_require(builder, block, least, INT64_MAX, "array_of_dargs", dimension))
        return least;
    return block;
}

static int64_t product_up_to(int64_t left, int64_t right, int64_t limit)
{
    int64_t product;
    return __builtin_mul_overflow(left, right, &product) ? limit : minimum(product, limit);
}

/* The grid of processes is in row-major order, whatever the order of the array. */
static int64_t own_coordinate(const struct darray *darray, int64_t dimension)
{
    int64_t coordinate = darray->rank;
    for (int64_t later = dimension + 1; later < darray->dimensions && coordinate > 0; later++)
        coordinate /= darray->grid[later];
    return coordinate % darray->grid[dimension];
}

static struct selection select_darray(struct builder *builder, const struct type_contents *contents,
                                      int64_t dimension)
{
    struct darray darray = darray_of(contents);
    int64_t size = darray.sizes[dimension];
    if (!builder_require(builder, size, 1, INT64_MAX, "array_of_gsizes", dimension))
        return (struct selection){0};
    int64_t block = cyclic_block(builder, &darray, dimension);
    return (struct selection){.size = size,
                              .start = product_up_to(own_coordinate(&darray, dimension), block, size),
                              .end = size,
                              .length = minimum(block, size),
                              .period = product_up_to(darray.grid[dimension], block, size)};
}

static void check_grid(struct builder *builder, struct darray darray)
{
    int64_t count = darray.process_count;
    if (builder_require(builder, count, 1, INT32_MAX, "size", NO_INDEX))
        builder_require(builder, darray.rank, 0, count - 1, "rank", NO_INDEX);
    int64_t product = 1;
    for (int64_t i = 0; i < darray.dimensions; i++) {
        if (!builder_require(builder, darray.grid[i], 1, count, "array_of_psizes", i))
            return;
        product = product_up_to(product, darray.grid[i], INT64_MAX);
    }
    if (product != count)
        builder->error =
            fail(MPI_ERR_ARG, "array_of_psizes is a grid of %" PRId64 " processes, but size is %" PRId64,
                 product, count);
}

/* Selects among copies of a shape that are `stride` bytes apart. Their whole span does not overflow. */
static struct type_shape apply_selection(struct builder *builder, struct type_shape shape, int64_t stride,
                                         struct selection selection)
{
    int64_t span = selection.end - selection.start;
    int64_t whole = span / selection.period;
    int64_t rest = minimum(span % selection.period, selection.length);
    if (rest == selection.length) {
        whole++;
        rest = 0;
    }
    struct shape_list list = shape_list_begin(builder, 2);
    struct type_shape block = shape_repeat(builder, shape, whole > 0 ? selection.length : 0, stride);
    shape_list_append(builder, &list, shape_repeat(builder, block, whole, selection.period * stride));
    if (rest > 0) {
        struct type_shape last = shape_repeat(builder, shape, rest, stride);
        shape_list_append(builder, &list, shape_move(builder, last, whole * selection.period * stride));
    }
    return shape_move(builder, shape_list_end(builder, &list), selection.start * stride);
}

static struct type_shape shape_of_array(struct builder *builder, const struct type_contents *contents,
                                        selector *select)
{
    int64_t dimensions = type_contents_length(contents);
    int64_t order = contents->values[contents->value_count - 1];
    if (!builder->error && order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        builder->error =
            fail(MPI_ERR_ARG, "order is %" PRId64 ", not MPI_ORDER_C or MPI_ORDER_FORTRAN", order);
    struct type_shape shape = shape_block(builder, contents->types[0], 1);
    int64_t stride = contents->types[0]->extent;
    for (int64_t i = 0; i < dimensions && !builder->error; i++) {
        int64_t dimension = order == MPI_ORDER_C ? dimensions - 1 - i : i;
        struct selection selection = select(builder, contents, dimension);
        int64_t extent = builder_multiply(builder, stride, selection.size);
        if (!builder->error)
            shape = apply_selection(builder, shape, stride, selection);
        stride = extent;
    }
    return shape_resize(builder, shape, 0, stride);
}

struct type_shape shape_of_subarray(struct builder *builder, const struct type_contents *contents)
{
    return shape_of_array(builder, contents, select_subarray);
}

struct type_shape shape_of_darray(struct builder *builder, const struct type_contents *contents)
{
    check_grid(builder, darray_of(contents));
    return shape_of_array(builder, contents, select_darray);
}
