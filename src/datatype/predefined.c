/* The named datatypes, and the unnamed ones of Fortran's kinds. Fortran's sizes are gfortran's. */
#include <float.h>
#include <limits.h>
#include <stdlib.h>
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
#ifdef MPIX_C_FLOAT16
    [DATATYPE_MPIX_C_FLOAT16] = {FAMILY_REAL, FORMAT_HALF, 0},
#endif
    [DATATYPE_REAL4] = {FAMILY_REAL, FORMAT_FLOAT, 0},
    [DATATYPE_REAL8] = {FAMILY_REAL, FORMAT_DOUBLE, 0},
    [DATATYPE_REAL16] = {FAMILY_REAL, FORMAT_QUAD, 0},
    [DATATYPE_C_COMPLEX] = {FAMILY_COMPLEX, FORMAT_FLOAT, 0},
    [DATATYPE_C_DOUBLE_COMPLEX] = {FAMILY_COMPLEX, FORMAT_DOUBLE, 0},
    [DATATYPE_C_LONG_DOUBLE_COMPLEX] = {FAMILY_COMPLEX, FORMAT_LONG_DOUBLE, 0},
    [DATATYPE_CXX_FLOAT_COMPLEX] = {FAMILY_COMPLEX, FORMAT_FLOAT, 0},
    [DATATYPE_CXX_DOUBLE_COMPLEX] = {FAMILY_COMPLEX, FORMAT_DOUBLE, 0},
    [DATATYPE_CXX_LONG_DOUBLE_COMPLEX] = {FAMILY_COMPLEX, FORMAT_LONG_DOUBLE, 0},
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

/* Fortran's kinds, in the order in which a compiler selects among them. */
static const struct kind {
    int combiner;
    int precision;
    int range;
    int named;
} kinds[] = {
    {COMBINER_F90_INTEGER, 0, 2, DATATYPE_INTEGER1},
    {COMBINER_F90_INTEGER, 0, 4, DATATYPE_INTEGER2},
    {COMBINER_F90_INTEGER, 0, 9, DATATYPE_INTEGER4},
    {COMBINER_F90_INTEGER, 0, 18, DATATYPE_INTEGER8},
    {COMBINER_F90_INTEGER, 0, 38, DATATYPE_INTEGER16},
    {COMBINER_F90_REAL, 6, 37, DATATYPE_REAL4},
    {COMBINER_F90_REAL, 15, 307, DATATYPE_REAL8},
    {COMBINER_F90_REAL, LDBL_DIG, 4931, DATATYPE_LONG_DOUBLE},
    {COMBINER_F90_REAL, 33, 4931, DATATYPE_REAL16},
    {COMBINER_F90_COMPLEX, 6, 37, DATATYPE_COMPLEX8},
    {COMBINER_F90_COMPLEX, 15, 307, DATATYPE_COMPLEX16},
    {COMBINER_F90_COMPLEX, LDBL_DIG, 4931, DATATYPE_C_LONG_DOUBLE_COMPLEX},
    {COMBINER_F90_COMPLEX, 33, 4931, DATATYPE_COMPLEX32},
};

/* The unnamed predefined types, which last as long as the process. */
static struct unnamed {
    struct unnamed *next;
    struct datatype *datatype;
} * unnamed_types;

static void make_predefined(struct datatype *datatype)
{
    shared_object_open(&datatype->shared);
    datatype->is_predefined = true;
    datatype->is_committed = true;
}

static void define_scalar(struct datatype *datatype, const struct scalar *scalar)
{
    int64_t size = format_size(scalar->format) * (scalar->family == FAMILY_COMPLEX ? 2L : 1L);
    datatype->size = datatype->extent = datatype->true_extent = size;
    datatype->is_contiguous = datatype->is_run = true;
    datatype->alignment = format_size(scalar->format);
    datatype->format = scalar->format;
    datatype->family = scalar->family;
    datatype->pattern = datatype->basic = datatype;
    datatype->external_size = scalar->external_size ? scalar->external_size : size;
    datatype->element = datatype->stream = (struct piece){.count = 1, .stride = size, .unit = size};
}

int datatype_prepare(void)
{
    for (uint32_t index = DATATYPE_NULL + 1; index < DATATYPE_PREDEFINED; index++) {
        if (index > DATATYPE_2INTEGER && !scalars[index].family) /* MPI_LB and MPI_UB */
            continue;
        struct datatype *datatype = object_predefine(OBJECT_DATATYPE, sizeof *datatype, index);
        if (!datatype)
            return fail_no_memory("the predefined datatypes");
        make_predefined(datatype);
        if (scalars[index].family)
            define_scalar(datatype, &scalars[index]);
    }
    int error = MPI_SUCCESS;
    for (size_t i = 0; i < LENGTH_OF(pairs) && !error; i++)
        error = datatype_build_pair(datatype_predefined(pairs[i].pair), datatype_predefined(pairs[i].value),
                                    datatype_predefined(pairs[i].index));
    return error;
}

static bool recipes_equal(const struct recipe *left, const struct recipe *right)
{
    return left->combiner == right->combiner &&
           memcmp(left->values, right->values, left->value_count * sizeof(int64_t)) == 0;
}

/* Equal arguments give the same datatype, since a program cannot free it. */
int datatype_fortran_kind(enum combiner combiner, const struct numbers *arguments, struct datatype **result)
{
    struct recipe *recipe;
    int error = recipe_of_arguments(combiner, arguments, &recipe);
    if (error)
        return error;
    struct unnamed *unnamed = unnamed_types;
    while (unnamed && !recipes_equal(unnamed->datatype->recipe, recipe))
        unnamed = unnamed->next;
    if (unnamed) {
        free(recipe);
        *result = unnamed->datatype;
        return MPI_SUCCESS;
    }
    struct datatype *datatype = NULL;
    error = datatype_build(recipe, &datatype);
    if (error)
        return error;
    unnamed = malloc(sizeof *unnamed);
    if (!unnamed) {
        datatype_release(datatype);
        return fail_no_memory("a datatype");
    }
    make_predefined(datatype);
    *unnamed = (struct unnamed){unnamed_types, datatype};
    unnamed_types = unnamed;
    *result = datatype;
    return MPI_SUCCESS;
}

int datatype_of_kind(const struct recipe *recipe, struct datatype **result)
{
    int precision = recipe->value_count > 1 ? (int)recipe->values[0] : MPI_UNDEFINED;
    int range = (int)recipe->values[recipe->value_count - 1];
    if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED)
        return fail(MPI_ERR_ARG, "a Fortran kind needs a precision or a range that is not MPI_UNDEFINED");
    for (const struct kind *kind = kinds; kind < kinds + LENGTH_OF(kinds); kind++) {
        if (kind->combiner == (int)recipe->combiner && precision <= kind->precision && range <= kind->range) {
            *result = datatype_predefined(kind->named);
            return MPI_SUCCESS;
        }
    }
    return fail(MPI_ERR_ARG, "no Fortran kind has a precision of %d digits and an exponent range of %d",
                (int)maximum(precision, 0), (int)maximum(range, 0));
}

/* The standard lets any pair that has no name be MPI_DATATYPE_NULL, and mpi4py cannot cope with another
 * answer. */
int datatype_value_index(struct datatype *value, struct datatype *index, struct datatype **result)
{
    *result = NULL;
    for (size_t i = 0; i < LENGTH_OF(pairs); i++)
        if (pairs[i].value == object_index(value) && pairs[i].index == object_index(index))
            *result = datatype_predefined(pairs[i].pair);
    return MPI_SUCCESS;
}

int datatype_match_size(int type_class, int size, struct datatype **result)
{
    static const uint8_t sized[] = {
        DATATYPE_INTEGER1, DATATYPE_INTEGER2,  DATATYPE_INTEGER4,  DATATYPE_INTEGER8, DATATYPE_INTEGER16,
        DATATYPE_REAL2,    DATATYPE_REAL4,     DATATYPE_REAL8,     DATATYPE_REAL16,   DATATYPE_COMPLEX4,
        DATATYPE_COMPLEX8, DATATYPE_COMPLEX16, DATATYPE_COMPLEX32,
    };
    int family = type_class == MPI_TYPECLASS_INTEGER   ? FAMILY_INTEGER
                 : type_class == MPI_TYPECLASS_REAL    ? FAMILY_REAL
                 : type_class == MPI_TYPECLASS_COMPLEX ? FAMILY_COMPLEX
                                                       : 0;
    if (!family)
        return fail(MPI_ERR_ARG, "typeclass is %d, not an MPI_TYPECLASS_ constant", type_class);
    for (size_t i = 0; i < LENGTH_OF(sized); i++) {
        struct datatype *datatype = datatype_predefined(sized[i]);
        if (datatype->family == family && datatype->size == size) {
            *result = datatype;
            return MPI_SUCCESS;
        }
    }
    return fail(MPI_ERR_ARG, "no Fortran type of that class has %d bytes", size);
}
