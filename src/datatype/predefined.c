/* The named datatypes. Fortran's sizes are gfortran's. */
#include <limits.h>
#include <wchar.h>

#include "datatype/functions.h"

_Static_assert(sizeof(long) == 8 && sizeof(wchar_t) == 4 && sizeof(long double) == 16, "an LP64 Linux");

static const struct scalar {
    uint8_t family;
    uint8_t format;
    uint8_t external_size; /* zero if it is the native one */
} scalars[DATATYPE_PREDEFINED] = {
    [DATATYPE_AINT] = {FAMILY_INTEGER, FORMAT_INT64, 0},
    [DATATYPE_COUNT] = {FAMILY_INTEGER, FORMAT_INT64, 0},
    [DATATYPE_OFFSET] = {FAMILY_INTEGER, FORMAT_INT64, 0},
    [DATATYPE_PACKED] = {FAMILY_OPAQUE, FORMAT_UINT8, 0},
    [DATATYPE_BYTE] = {FAMILY_BYTE, FORMAT_UINT8, 0},
    [DATATYPE_WCHAR] = {FAMILY_OPAQUE, FORMAT_UINT32, 2},
    [DATATYPE_CHAR] = {FAMILY_INTEGER, CHAR_MIN < 0 ? FORMAT_INT8 : FORMAT_UINT8, 0},
    [DATATYPE_CHARACTER] = {FAMILY_INTEGER, CHAR_MIN < 0 ? FORMAT_INT8 : FORMAT_UINT8, 0},
    [DATATYPE_SIGNED_CHAR] = {FAMILY_INTEGER, FORMAT_INT8, 0},
    [DATATYPE_SHORT] = {FAMILY_INTEGER, FORMAT_INT16, 0},
    [DATATYPE_INT] = {FAMILY_INTEGER, FORMAT_INT32, 0},
    [DATATYPE_LONG] = {FAMILY_INTEGER, FORMAT_INT64, 4},
    [DATATYPE_LONG_LONG_INT] = {FAMILY_INTEGER, FORMAT_INT64, 0},
    [DATATYPE_UNSIGNED_CHAR] = {FAMILY_INTEGER, FORMAT_UINT8, 0},
    [DATATYPE_UNSIGNED_SHORT] = {FAMILY_INTEGER, FORMAT_UINT16, 0},
    [DATATYPE_UNSIGNED] = {FAMILY_INTEGER, FORMAT_UINT32, 0},
    [DATATYPE_UNSIGNED_LONG] = {FAMILY_INTEGER, FORMAT_UINT64, 4},
    [DATATYPE_UNSIGNED_LONG_LONG] = {FAMILY_INTEGER, FORMAT_UINT64, 0},
    [DATATYPE_INT8_T] = {FAMILY_INTEGER, FORMAT_INT8, 0},
    [DATATYPE_INT16_T] = {FAMILY_INTEGER, FORMAT_INT16, 0},
    [DATATYPE_INT32_T] = {FAMILY_INTEGER, FORMAT_INT32, 0},
    [DATATYPE_INT64_T] = {FAMILY_INTEGER, FORMAT_INT64, 0},
    [DATATYPE_UINT8_T] = {FAMILY_INTEGER, FORMAT_UINT8, 0},
    [DATATYPE_UINT16_T] = {FAMILY_INTEGER, FORMAT_UINT16, 0},
    [DATATYPE_UINT32_T] = {FAMILY_INTEGER, FORMAT_UINT32, 0},
    [DATATYPE_UINT64_T] = {FAMILY_INTEGER, FORMAT_UINT64, 0},
    [DATATYPE_INTEGER] = {FAMILY_INTEGER, FORMAT_INT32, 0},
    [DATATYPE_INTEGER1] = {FAMILY_INTEGER, FORMAT_INT8, 0},
    [DATATYPE_INTEGER2] = {FAMILY_INTEGER, FORMAT_INT16, 0},
    [DATATYPE_INTEGER4] = {FAMILY_INTEGER, FORMAT_INT32, 0},
    [DATATYPE_INTEGER8] = {FAMILY_INTEGER, FORMAT_INT64, 0},
    [DATATYPE_INTEGER16] = {FAMILY_INTEGER, FORMAT_INT128, 0},
    [DATATYPE_FLOAT] = {FAMILY_REAL, FORMAT_FLOAT, 0},
    [DATATYPE_DOUBLE] = {FAMILY_REAL, FORMAT_DOUBLE, 0},
    [DATATYPE_LONG_DOUBLE] = {FAMILY_REAL, FORMAT_LONG_DOUBLE, 0},
    [DATATYPE_REAL] = {FAMILY_REAL, FORMAT_FLOAT, 0},
    [DATATYPE_DOUBLE_PRECISION] = {FAMILY_REAL, FORMAT_DOUBLE, 0},
    [DATATYPE_REAL2] = {FAMILY_REAL, FORMAT_HALF, 0},
    [DATATYPE_MPIX_C_FLOAT16] = {FAMILY_REAL, FORMAT_HALF, 0},
    [DATATYPE_MPIX_BFLOAT16] = {FAMILY_REAL, FORMAT_BFLOAT16, 0},
    [DATATYPE_REAL4] = {FAMILY_REAL, FORMAT_FLOAT, 0},
    [DATATYPE_REAL8] = {FAMILY_REAL, FORMAT_DOUBLE, 0},
    [DATATYPE_REAL16] = {FAMILY_REAL, FORMAT_QUAD, 0},
    [DATATYPE_C_COMPLEX] = {FAMILY_COMPLEX, FORMAT_FLOAT, 0},
    [DATATYPE_C_DOUBLE_COMPLEX] = {FAMILY_COMPLEX, FORMAT_DOUBLE, 0},
    [DATATYPE_C_LONG_DOUBLE_COMPLEX] = {FAMILY_COMPLEX, FORMAT_LONG_DOUBLE, 0},
    [DATATYPE_CXX_FLOAT_COMPLEX] = {FAMILY_COMPLEX, FORMAT_FLOAT, 0},
    [DATATYPE_CXX_DOUBLE_COMPLEX] = {FAMILY_COMPLEX, FORMAT_DOUBLE, 0},
    [DATATYPE_CXX_LONG_DOUBLE_COMPLEX] = {FAMILY_COMPLEX, FORMAT_LONG_DOUBLE, 0},
    [DATATYPE_MPIX_C_SHORT_FLOAT_COMPLEX] = {FAMILY_COMPLEX, FORMAT_HALF, 0},
    [DATATYPE_MPIX_CXX_SHORT_FLOAT_COMPLEX] = {FAMILY_COMPLEX, FORMAT_HALF, 0},
    [DATATYPE_COMPLEX] = {FAMILY_COMPLEX, FORMAT_FLOAT, 0},
    [DATATYPE_DOUBLE_COMPLEX] = {FAMILY_COMPLEX, FORMAT_DOUBLE, 0},
    [DATATYPE_COMPLEX4] = {FAMILY_COMPLEX, FORMAT_HALF, 0},
    [DATATYPE_COMPLEX8] = {FAMILY_COMPLEX, FORMAT_FLOAT, 0},
    [DATATYPE_COMPLEX16] = {FAMILY_COMPLEX, FORMAT_DOUBLE, 0},
    [DATATYPE_COMPLEX32] = {FAMILY_COMPLEX, FORMAT_QUAD, 0},
    [DATATYPE_C_BOOL] = {FAMILY_LOGICAL, FORMAT_UINT8, 0},
    [DATATYPE_CXX_BOOL] = {FAMILY_LOGICAL, FORMAT_UINT8, 0},
    [DATATYPE_LOGICAL] = {FAMILY_LOGICAL, FORMAT_INT32, 0},
    [DATATYPE_LOGICAL1] = {FAMILY_LOGICAL, FORMAT_INT8, 0},
    [DATATYPE_LOGICAL2] = {FAMILY_LOGICAL, FORMAT_INT16, 0},
    [DATATYPE_LOGICAL4] = {FAMILY_LOGICAL, FORMAT_INT32, 0},
    [DATATYPE_LOGICAL8] = {FAMILY_LOGICAL, FORMAT_INT64, 0},
    [DATATYPE_LOGICAL16] = {FAMILY_LOGICAL, FORMAT_INT128, 0},
};

static const struct pair {
    uint8_t pair;
    uint8_t value;
    uint8_t index;
} pairs[] = {
    {DATATYPE_FLOAT_INT, DATATYPE_FLOAT, DATATYPE_INT},
    {DATATYPE_DOUBLE_INT, DATATYPE_DOUBLE, DATATYPE_INT},
    {DATATYPE_LONG_INT, DATATYPE_LONG, DATATYPE_INT},
    {DATATYPE_2INT, DATATYPE_INT, DATATYPE_INT},
    {DATATYPE_SHORT_INT, DATATYPE_SHORT, DATATYPE_INT},
    {DATATYPE_LONG_DOUBLE_INT, DATATYPE_LONG_DOUBLE, DATATYPE_INT},
    {DATATYPE_2REAL, DATATYPE_REAL, DATATYPE_REAL},
    {DATATYPE_2DOUBLE_PRECISION, DATATYPE_DOUBLE_PRECISION, DATATYPE_DOUBLE_PRECISION},
    {DATATYPE_2INTEGER, DATATYPE_INTEGER, DATATYPE_INTEGER},
};

void datatype_make_predefined(struct datatype *datatype)
{
    shared_object_open(&datatype->shared);
    datatype->is_predefined = true;
    datatype->is_committed = true;
}

static void define_scalar(struct datatype *datatype, const struct scalar *scalar)
{
    int64_t size = format_size(scalar->format) * (scalar->family == FAMILY_COMPLEX ? 2L : 1L);
    datatype->size = size;
    datatype->extent = size;
    datatype->true_extent = size;
    datatype->is_contiguous = true;
    datatype->is_run = true;
    datatype->alignment = format_size(scalar->format);
    datatype->format = scalar->format;
    datatype->family = scalar->family;
    datatype->basic = datatype;
    datatype->pattern = datatype;
    datatype->external_size = scalar->external_size ? scalar->external_size : size;
    datatype->element = (struct piece){.count = 1, .stride = size, .unit = size};
    datatype->stream = datatype->element;
}

static int create_named(uint32_t index)
{
    struct datatype *datatype = object_predefine(OBJECT_DATATYPE, sizeof *datatype, index);
    if (!datatype)
        return fail_no_memory("the predefined datatypes");
    datatype_make_predefined(datatype);
    return MPI_SUCCESS;
}

static int create_scalar(uint32_t index)
{
    int error = create_named(index);
    if (!error)
        define_scalar(datatype_predefined(index), &scalars[index]);
    return error;
}

static int create_pair(const struct pair *pair)
{
    int error = create_named(pair->pair);
    if (error)
        return error;
    return datatype_build_pair(datatype_predefined(pair->pair), datatype_predefined(pair->value),
                               datatype_predefined(pair->index));
}

/* The markers MPI_LB and MPI_UB are in neither table, and get no object. */
int datatype_prepare(void)
{
    int error = MPI_SUCCESS;
    for (uint32_t index = 0; index < DATATYPE_PREDEFINED && !error; index++)
        if (scalars[index].family)
            error = create_scalar(index);
    for (size_t i = 0; i < LENGTH_OF(pairs) && !error; i++)
        error = create_pair(&pairs[i]);
    return error;
}

/* The standard allows MPI_DATATYPE_NULL for any unnamed pair, and mpi4py accepts no other answer. */
int datatype_value_index(struct datatype *value, struct datatype *index, struct datatype **result)
{
    *result = NULL;
    for (size_t i = 0; i < LENGTH_OF(pairs); i++)
        if (pairs[i].value == object_index(value) && pairs[i].index == object_index(index))
            *result = datatype_predefined(pairs[i].pair);
    return MPI_SUCCESS;
}
