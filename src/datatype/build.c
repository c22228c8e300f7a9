/* What each constructor means. The bindings have checked the counts and the lengths of arrays; other values
 * are checked here. */
#include <inttypes.h>
#include <stdlib.h>

#include "datatype/recipe.h"
#include "datatype/shape.h"
#include "datatype/signature.h"

enum { NO_INDEX = -1 };

/* Whether the value is in range and nothing failed before. */
static bool require(struct builder *builder, int64_t value, int64_t least, int64_t most, const char *name,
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

static struct shape vector(struct builder *builder, const struct datatype *old, int64_t count, int64_t length,
                           int64_t stride, int64_t scale)
{
    if (!require(builder, length, 0, INT64_MAX, "blocklength", NO_INDEX) || count == 0)
        return (struct shape){0};
    stride = count > 1 && length > 0 ? builder_multiply(builder, stride, scale) : 0;
    return shape_repeat(builder, shape_block(builder, old, length), count, stride);
}

/* The indexed constructors and struct. Displacements are in units of `scale` bytes. */
static struct shape blocks(struct builder *builder, const struct recipe *recipe, bool has_lengths,
                           int64_t scale)
{
    int64_t count = recipe->values[0];
    const int64_t *lengths = &recipe->values[1];
    const int64_t *displacements = lengths + (has_lengths ? count : 1);
    if (!has_lengths)
        require(builder, lengths[0], 0, INT64_MAX, "blocklength", NO_INDEX);
    struct shape_list list = shape_list_begin(builder, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t length = lengths[has_lengths ? i : 0];
        if (!require(builder, length, 0, INT64_MAX, "array_of_blocklengths", i))
            break;
        if (length == 0)
            continue;
        struct shape block = shape_block(builder, recipe->types[recipe->type_count > 1 ? i : 0], length);
        int64_t displacement = builder_multiply(builder, displacements[i], scale);
        shape_list_append(builder, &list, shape_move(builder, block, displacement));
    }
    return shape_list_end(builder, &list);
}

/* The part of one dimension of an array that is selected: blocks of `length` every `period`, from `start` to
 * before `end`. */
struct selection {
    int64_t size;
    int64_t start;
    int64_t end;
    int64_t length;
    int64_t period;
};

typedef struct selection selector(struct builder *builder, const int64_t *values, int64_t dimension);

static struct selection select_subarray(struct builder *builder, const int64_t *values, int64_t dimension)
{
    int64_t dimensions = values[0];
    int64_t size = values[1 + dimension];
    int64_t length = values[1 + dimensions + dimension];
    int64_t start = values[1 + 2 * dimensions + dimension];
    if (require(builder, size, 1, INT64_MAX, "array_of_sizes", dimension) &&
        require(builder, length, 0, size, "array_of_subsizes", dimension) &&
        require(builder, start, 0, size - length, "array_of_starts", dimension))
        return (struct selection){size, start, start + length, length, size};
    return (struct selection){0};
}

/* Every distribution is a cyclic one with some size of block. */
static int64_t cyclic_block(struct builder *builder, int64_t distribution, int64_t block, int64_t size,
                            int64_t processes, int64_t dimension)
{
    if (distribution == MPI_DISTRIBUTE_NONE)
        return size;
    if (distribution != MPI_DISTRIBUTE_BLOCK && distribution != MPI_DISTRIBUTE_CYCLIC)
        builder->error = fail(
            MPI_ERR_ARG, "array_of_distribs[%" PRId64 "] is %" PRId64 ", not an MPI_DISTRIBUTE_ constant",
            dimension, distribution);
    int64_t least = distribution == MPI_DISTRIBUTE_BLOCK ? (size - 1) / processes + 1 : 1;
    if (block == MPI_DISTRIBUTE_DFLT_DARG ||
        !require(builder, block, least, INT64_MAX, "array_of_dargs", dimension))
        return least;
    return block;
}

static int64_t product_up_to(int64_t left, int64_t right, int64_t limit)
{
    int64_t product;
    return __builtin_mul_overflow(left, right, &product) ? limit : minimum(product, limit);
}

static struct selection select_darray(struct builder *builder, const int64_t *values, int64_t dimension)
{
    int64_t dimensions = values[2];
    int64_t size = values[3 + dimension];
    const int64_t *grid = &values[3 + 3 * dimensions];
    if (!require(builder, size, 1, INT64_MAX, "array_of_gsizes", dimension))
        return (struct selection){0};
    int64_t block = cyclic_block(builder, values[3 + dimensions + dimension],
                                 values[3 + 2 * dimensions + dimension], size, grid[dimension], dimension);
    /* The grid of processes is in row-major order, whatever the order of the array. */
    int64_t coordinate = values[1];
    for (int64_t later = dimension + 1; later < dimensions && coordinate > 0; later++)
        coordinate /= grid[later];
    coordinate %= grid[dimension];
    return (struct selection){size, product_up_to(coordinate, block, size), size, minimum(block, size),
                              product_up_to(grid[dimension], block, size)};
}

static void check_grid(struct builder *builder, const int64_t *values)
{
    int64_t size = values[0];
    int64_t dimensions = values[2];
    const int64_t *grid = &values[3 + 3 * dimensions];
    if (require(builder, size, 1, INT32_MAX, "size", NO_INDEX))
        require(builder, values[1], 0, size - 1, "rank", NO_INDEX);
    int64_t processes = 1;
    for (int64_t i = 0; i < dimensions && require(builder, grid[i], 1, size, "array_of_psizes", i); i++)
        processes = product_up_to(processes, grid[i], INT64_MAX);
    if (!builder->error && processes != size)
        builder->error =
            fail(MPI_ERR_ARG, "array_of_psizes is a grid of %" PRId64 " processes, but size is %" PRId64,
                 processes, size);
}

/* Selects among copies of a shape that are `stride` bytes apart. Their whole span is known not to overflow.
 */
static struct shape apply_selection(struct builder *builder, struct shape shape, int64_t stride,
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
    struct shape block = shape_repeat(builder, shape, whole > 0 ? selection.length : 0, stride);
    shape_list_append(builder, &list, shape_repeat(builder, block, whole, selection.period * stride));
    if (rest > 0) {
        struct shape last = shape_repeat(builder, shape, rest, stride);
        shape_list_append(builder, &list, shape_move(builder, last, whole * selection.period * stride));
    }
    return shape_move(builder, shape_list_end(builder, &list), selection.start * stride);
}

static struct shape array(struct builder *builder, const struct recipe *recipe, selector *select)
{
    int64_t dimensions = recipe_length(recipe);
    int64_t order = recipe->values[recipe->value_count - 1];
    if (!builder->error && order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        builder->error =
            fail(MPI_ERR_ARG, "order is %" PRId64 ", not MPI_ORDER_C or MPI_ORDER_FORTRAN", order);
    struct shape shape = shape_block(builder, recipe->types[0], 1);
    int64_t stride = recipe->types[0]->extent;
    for (int64_t i = 0; i < dimensions && !builder->error; i++) {
        int64_t dimension = order == MPI_ORDER_C ? dimensions - 1 - i : i;
        struct selection selection = select(builder, recipe->values, dimension);
        int64_t extent = builder_multiply(builder, stride, selection.size);
        if (!builder->error)
            shape = apply_selection(builder, shape, stride, selection);
        stride = extent;
    }
    return shape_resize(builder, shape, 0, stride);
}

/* For the constructors that take one old type. */
static struct shape shape_of_copies(struct builder *builder, const struct recipe *recipe,
                                    const struct datatype *old)
{
    const int64_t *values = recipe->values;
    switch (recipe->combiner) {
    case COMBINER_CONTIGUOUS:
        return vector(builder, old, values[0], 1, 1, old->extent);
    case COMBINER_VECTOR:
        return vector(builder, old, values[0], values[1], values[2], old->extent);
    case COMBINER_HVECTOR:
        return vector(builder, old, values[0], values[1], values[2], 1);
    case COMBINER_INDEXED:
        return blocks(builder, recipe, true, old->extent);
    case COMBINER_HINDEXED:
        return blocks(builder, recipe, true, 1);
    case COMBINER_INDEXED_BLOCK:
        return blocks(builder, recipe, false, old->extent);
    case COMBINER_HINDEXED_BLOCK:
        return blocks(builder, recipe, false, 1);
    case COMBINER_SUBARRAY:
        return array(builder, recipe, select_subarray);
    case COMBINER_DARRAY:
        check_grid(builder, values);
        return array(builder, recipe, select_darray);
    case COMBINER_RESIZED:
        return shape_resize(builder, shape_block(builder, old, 1), values[0], values[1]);
    default:
        return shape_block(builder, old, 1);
    }
}

static int build_copies(struct datatype *datatype, const struct recipe *recipe)
{
    struct builder builder = {datatype, MPI_SUCCESS};
    struct datatype *old = recipe->type_count > 0 ? recipe->types[0] : NULL;
    int error = old ? MPI_SUCCESS : datatype_of_kind(recipe, &old);
    if (error)
        return error;
    struct shape shape = shape_of_copies(&builder, recipe, old);
    datatype->alignment = shape.size > 0 ? old->alignment : 1;
    error = builder_finish(&builder, shape);
    if (!error)
        signature_repeat(datatype, old);
    return error;
}

static int build_struct(struct datatype *datatype, const struct recipe *recipe)
{
    struct builder builder = {datatype, MPI_SUCCESS};
    const int64_t *lengths = &recipe->values[1];
    datatype->alignment = 1;
    for (int64_t i = 0; i < recipe->type_count; i++)
        if (lengths[i] > 0)
            datatype->alignment = maximum(datatype->alignment, recipe->types[i]->alignment);
    int error = builder_finish(&builder, blocks(&builder, recipe, true, 1));
    return error ? error : signature_join(datatype, recipe->type_count, lengths, recipe->types);
}

int datatype_build_pair(struct datatype *pair, struct datatype *value, struct datatype *index)
{
    struct builder builder = {pair, MPI_SUCCESS};
    int64_t offset = round_up(value->size, index->alignment);
    struct shape_list list = shape_list_begin(&builder, 2);
    shape_list_append(&builder, &list, shape_block(&builder, value, 1));
    shape_list_append(&builder, &list, shape_move(&builder, shape_block(&builder, index, 1), offset));
    pair->alignment = maximum(value->alignment, index->alignment);
    int error = builder_finish(&builder, shape_list_end(&builder, &list));
    if (!error)
        error = signature_join(pair, 2, (const int64_t[]){1, 1}, (struct datatype *[]){value, index});
    pair->basic = pair;
    pair->family = FAMILY_PAIR;
    pair->format = value->format;
    pair->index_format = index->format;
    return error;
}

int datatype_build(struct recipe *recipe, struct datatype **result)
{
    struct datatype *datatype = object_create(OBJECT_DATATYPE, sizeof *datatype);
    if (!datatype) {
        free(recipe);
        return fail_no_memory("a datatype");
    }
    object_retire(datatype);
    datatype_retain(datatype);
    datatype->recipe = recipe;
    for (int64_t i = 0; i < recipe->type_count; i++) {
        datatype_retain(recipe->types[i]);
        datatype->depth = maximum(datatype->depth, recipe->types[i]->depth + 1);
    }
    bool is_struct = recipe->combiner == COMBINER_STRUCT;
    int error = is_struct ? build_struct(datatype, recipe) : build_copies(datatype, recipe);
    if (error)
        datatype_release(datatype);
    else
        *result = datatype;
    return error;
}
