/* The type map that each constructor gives. The bindings have checked the counts and the lengths of arrays;
 * other values are checked here. */
#include <stdlib.h>

#include "datatype/contents.h"
#include "datatype/subarray.h"
#include "datatype/type_signature.h"
#include "datatype/typemap.h"

/* The stride is in units of `scale` bytes. An unused stride is ignored, so that it cannot overflow. */
static struct type_shape vector(struct builder *builder, const struct datatype *old, int64_t count,
                                int64_t length, int64_t stride, int64_t scale)
{
    if (!builder_require(builder, length, 0, INT64_MAX, "blocklength", NO_INDEX) || count == 0)
        return (struct type_shape){0};
    stride = count > 1 && length > 0 ? builder_multiply(builder, stride, scale) : 0;
    return shape_repeat(builder, shape_block(builder, old, length), count, stride);
}

/* The indexed constructors and struct. Displacements are in units of `scale` bytes. */
static struct type_shape blocks(struct builder *builder, const struct type_contents *contents,
                                bool has_lengths, int64_t scale)
{
    int64_t count = contents->values[0];
    const int64_t *lengths = &contents->values[1];
    const int64_t *displacements = lengths + (has_lengths ? count : 1);
    if (!has_lengths)
        builder_require(builder, lengths[0], 0, INT64_MAX, "blocklength", NO_INDEX);
    struct shape_list list = shape_list_begin(builder, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t length = lengths[has_lengths ? i : 0];
        if (!builder_require(builder, length, 0, INT64_MAX, "array_of_blocklengths", i))
            break;
        if (length == 0)
            continue;
        struct type_shape block =
            shape_block(builder, contents->types[contents->type_count > 1 ? i : 0], length);
        int64_t displacement = builder_multiply(builder, displacements[i], scale);
        shape_list_append(builder, &list, shape_move(builder, block, displacement));
    }
    return shape_list_end(builder, &list);
}

/* For the constructors that take one old type. */
static struct type_shape shape_of_copies(struct builder *builder, const struct type_contents *contents,
                                         const struct datatype *old)
{
    const int64_t *values = contents->values;
    switch (contents->combiner) {
    case COMBINER_CONTIGUOUS:
        return vector(builder, old, values[0], 1, 1, old->extent);
    case COMBINER_VECTOR:
        return vector(builder, old, values[0], values[1], values[2], old->extent);
    case COMBINER_HVECTOR:
        return vector(builder, old, values[0], values[1], values[2], 1);
    case COMBINER_INDEXED:
        return blocks(builder, contents, true, old->extent);
    case COMBINER_HINDEXED:
        return blocks(builder, contents, true, 1);
    case COMBINER_INDEXED_BLOCK:
        return blocks(builder, contents, false, old->extent);
    case COMBINER_HINDEXED_BLOCK:
        return blocks(builder, contents, false, 1);
    case COMBINER_SUBARRAY:
        return shape_of_subarray(builder, contents);
    case COMBINER_DARRAY:
        return shape_of_darray(builder, contents);
    case COMBINER_RESIZED:
        return shape_resize(builder, shape_block(builder, old, 1), values[0], values[1]);
    default: /* a duplicate, or a Fortran kind */
        return shape_block(builder, old, 1);
    }
}

static int build_copies(struct datatype *datatype, const struct type_contents *contents)
{
    struct builder builder = {datatype, MPI_SUCCESS};
    struct datatype *old = contents->type_count > 0 ? contents->types[0] : NULL;
    int error = old ? MPI_SUCCESS : datatype_of_kind(contents, &old);
    if (error)
        return error;
    struct type_shape shape = shape_of_copies(&builder, contents, old);
    datatype->alignment = shape.size > 0 ? old->alignment : 1;
    error = builder_finish(&builder, shape);
    if (!error)
        signature_repeat(datatype, old);
    return error;
}

static int build_struct(struct datatype *datatype, const struct type_contents *contents)
{
    struct builder builder = {datatype, MPI_SUCCESS};
    const int64_t *lengths = &contents->values[1];
    datatype->alignment = 1;
    for (int64_t i = 0; i < contents->type_count; i++)
        if (lengths[i] > 0)
            datatype->alignment = maximum(datatype->alignment, contents->types[i]->alignment);
    int error = builder_finish(&builder, blocks(&builder, contents, true, 1));
    return error ? error : signature_join(datatype, contents->type_count, lengths, contents->types);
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

int datatype_build(struct type_contents *contents, struct datatype **result)
{
    struct datatype *datatype = object_create(OBJECT_DATATYPE, sizeof *datatype);
    if (!datatype) {
        free(contents);
        return fail_no_memory("a datatype");
    }
    object_retire(datatype);
    datatype_retain(datatype);
    datatype->type_contents = contents;
    for (int64_t i = 0; i < contents->type_count; i++) {
        datatype_retain(contents->types[i]);
        datatype->depth = maximum(datatype->depth, contents->types[i]->depth + 1);
    }
    bool is_struct = contents->combiner == COMBINER_STRUCT;
    int error = is_struct ? build_struct(datatype, contents) : build_copies(datatype, contents);
    if (error)
        datatype_release(datatype);
    else
        *result = datatype;
    return error;
}
