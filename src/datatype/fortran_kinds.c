/* MPI_Type_create_f90_integer, _real and _complex, and MPI_Type_match_size. */
#include <float.h>
#include <stdlib.h>

#include "datatype/functions.h"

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

static bool type_contents_equal(const struct type_contents *left, const struct type_contents *right)
{
    return left->combiner == right->combiner &&
           memcmp(left->values, right->values, left->value_count * sizeof(int64_t)) == 0;
}

static struct datatype *find_unnamed(const struct type_contents *contents)
{
    for (const struct unnamed *unnamed = unnamed_types; unnamed; unnamed = unnamed->next)
        if (type_contents_equal(unnamed->datatype->type_contents, contents))
            return unnamed->datatype;
    return NULL;
}

/* Takes ownership of the contents, even on failure. */
static int add_unnamed(struct type_contents *contents, struct datatype **result)
{
    struct datatype *datatype = NULL;
    int error = datatype_build(contents, &datatype);
    if (error)
        return error;
    struct unnamed *unnamed = malloc(sizeof *unnamed);
    if (!unnamed) {
        datatype_release(datatype);
        return fail_no_memory("a datatype");
    }
    datatype_make_predefined(datatype);
    *unnamed = (struct unnamed){unnamed_types, datatype};
    unnamed_types = unnamed;
    *result = datatype;
    return MPI_SUCCESS;
}

/* Equal arguments give the same datatype, since a program cannot free it. */
int datatype_fortran_kind(enum combiner combiner, const struct numbers *arguments, struct datatype **result)
{
    struct type_contents *contents;
    int error = type_contents_of_arguments(combiner, arguments, &contents);
    if (error)
        return error;
    *result = find_unnamed(contents);
    if (!*result)
        return add_unnamed(contents, result);
    free(contents);
    return MPI_SUCCESS;
}

int datatype_of_kind(const struct type_contents *contents, struct datatype **result)
{
    int precision = contents->value_count > 1 ? (int)contents->values[0] : MPI_UNDEFINED;
    int range = (int)contents->values[contents->value_count - 1];
    if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED)
        return fail(MPI_ERR_ARG, "a Fortran kind needs a precision or a range that is not MPI_UNDEFINED");
    for (const struct kind *kind = kinds; kind < kinds + LENGTH_OF(kinds); kind++) {
        if (kind->combiner == (int)contents->combiner && precision <= kind->precision &&
            range <= kind->range) {
            *result = datatype_predefined(kind->named);
            return MPI_SUCCESS;
        }
    }
    return fail(MPI_ERR_ARG, "no Fortran kind has a precision of %d digits and an exponent range of %d",
                (int)maximum(precision, 0), (int)maximum(range, 0));
}

/* Zero if it is no class. */
static int family_of_class(int type_class)
{
    if (type_class == MPI_TYPECLASS_INTEGER)
        return FAMILY_INTEGER;
    if (type_class == MPI_TYPECLASS_REAL)
        return FAMILY_REAL;
    return type_class == MPI_TYPECLASS_COMPLEX ? FAMILY_COMPLEX : 0;
}

int datatype_match_size(int type_class, int size, struct datatype **result)
{
    static const uint8_t sized[] = {
        DATATYPE_INTEGER1, DATATYPE_INTEGER2,  DATATYPE_INTEGER4,  DATATYPE_INTEGER8, DATATYPE_INTEGER16,
        DATATYPE_REAL2,    DATATYPE_REAL4,     DATATYPE_REAL8,     DATATYPE_REAL16,   DATATYPE_COMPLEX4,
        DATATYPE_COMPLEX8, DATATYPE_COMPLEX16, DATATYPE_COMPLEX32,
    };
    int family = family_of_class(type_class);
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
