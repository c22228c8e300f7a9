/* Stores a constructor's arguments, and returns them for MPI_Type_get_envelope and _get_contents. */
#include "datatype/contents.h"

#include <inttypes.h>
#include <stdlib.h>

#include "datatype/functions.h"

enum { TYPE_FOR_EACH = -1 };

/* A letter for each argument, in upper case for an array: c is a count, a an address, i another integer. */
static const struct constructor {
    char letters[9];
    int length_argument; /* which one is the length of the arrays; none before it is an array */
    int types;           /* how many old ones it takes */
    int constant;        /* as MPI_Type_get_envelope reports it */
} constructors[COMBINERS] = {
    [COMBINER_DUP] = {"", 0, 1, MPI_COMBINER_DUP},
    [COMBINER_CONTIGUOUS] = {"c", 0, 1, MPI_COMBINER_CONTIGUOUS},
    [COMBINER_VECTOR] = {"ccc", 0, 1, MPI_COMBINER_VECTOR},
    [COMBINER_HVECTOR] = {"cca", 0, 1, MPI_COMBINER_HVECTOR},
    [COMBINER_INDEXED] = {"cCC", 0, 1, MPI_COMBINER_INDEXED},
    [COMBINER_HINDEXED] = {"cCA", 0, 1, MPI_COMBINER_HINDEXED},
    [COMBINER_INDEXED_BLOCK] = {"ccC", 0, 1, MPI_COMBINER_INDEXED_BLOCK},
    [COMBINER_HINDEXED_BLOCK] = {"ccA", 0, 1, MPI_COMBINER_HINDEXED_BLOCK},
    [COMBINER_STRUCT] = {"cCA", 0, TYPE_FOR_EACH, MPI_COMBINER_STRUCT},
    [COMBINER_SUBARRAY] = {"iCCCi", 0, 1, MPI_COMBINER_SUBARRAY},
    [COMBINER_DARRAY] = {"iiiCIIIi", 2, 1, MPI_COMBINER_DARRAY},
    [COMBINER_RESIZED] = {"aa", 0, 1, MPI_COMBINER_RESIZED},
    [COMBINER_F90_INTEGER] = {"i", 0, 0, MPI_COMBINER_F90_INTEGER},
    [COMBINER_F90_REAL] = {"ii", 0, 0, MPI_COMBINER_F90_REAL},
    [COMBINER_F90_COMPLEX] = {"ii", 0, 0, MPI_COMBINER_F90_COMPLEX},
};

static int64_t values_in(char letter, int64_t length)
{
    return letter >= 'A' && letter <= 'Z' ? length : 1;
}

static bool has_arrays(enum combiner combiner)
{
    return strchr(constructors[combiner].letters, 'C') || strchr(constructors[combiner].letters, 'A');
}

int64_t type_contents_length(const struct type_contents *contents)
{
    return has_arrays(contents->combiner) ? contents->values[constructors[contents->combiner].length_argument]
                                          : 0;
}

int type_contents_create(enum combiner combiner, int64_t length, struct type_contents **result)
{
    /* No machine has memory for more, and no size that is derived from a smaller length overflows. */
    if (length > INT64_MAX / KIB)
        return fail_no_memory("a datatype");
    int64_t types = constructors[combiner].types == TYPE_FOR_EACH ? length : constructors[combiner].types;
    int64_t values = 0;
    for (const char *letter = constructors[combiner].letters; *letter; letter++)
        values += values_in(*letter, length);
    struct type_contents *contents =
        malloc(sizeof *contents + values * sizeof(int64_t) + types * sizeof(void *));
    if (!contents)
        return fail_no_memory("a datatype");
    *contents = (struct type_contents){.combiner = combiner, .value_count = values, .type_count = types};
    contents->types = (struct datatype **)&contents->values[values];
    *result = contents;
    return MPI_SUCCESS;
}

int type_contents_of_arguments(enum combiner combiner, const struct numbers *arguments,
                               struct type_contents **result)
{
    const struct constructor *constructor = &constructors[combiner];
    int64_t length = has_arrays(combiner) ? numbers_get(arguments[constructor->length_argument], 0) : 0;
    int error = type_contents_create(combiner, length, result);
    if (error)
        return error;
    int64_t *value = (*result)->values;
    for (const char *letter = constructor->letters; *letter; letter++, arguments++)
        for (int64_t i = 0; i < values_in(*letter, length); i++)
            *value++ = numbers_get(*arguments, i);
    return MPI_SUCCESS;
}

/* The array of MPI_Type_get_contents that an argument goes to. */
enum array { INTEGERS, ADDRESSES, LARGE_COUNTS, ARRAYS };

static enum array array_for(const struct type_contents *contents, char letter)
{
    if (contents->is_large && strchr("cCaA", letter))
        return LARGE_COUNTS;
    return strchr("aA", letter) ? ADDRESSES : INTEGERS;
}

static int count_values(const struct type_contents *contents, bool is_large, int64_t counts[ARRAYS])
{
    if (contents->is_large && !is_large)
        return fail(MPI_ERR_TYPE,
                    "the datatype was made by a _c constructor; use this function's _c form too");
    for (const char *letter = constructors[contents->combiner].letters; *letter; letter++)
        counts[array_for(contents, *letter)] += values_in(*letter, type_contents_length(contents));
    return MPI_SUCCESS;
}

int datatype_get_envelope(const struct datatype *datatype, bool is_large, int64_t *integers,
                          int64_t *addresses, int64_t *large_counts, int64_t *datatypes, int *combiner)
{
    const struct type_contents *contents = datatype->type_contents;
    int64_t counts[ARRAYS] = {0};
    int error = contents ? count_values(contents, is_large, counts) : MPI_SUCCESS;
    if (error)
        return error;
    *integers = counts[INTEGERS];
    *addresses = counts[ADDRESSES];
    if (is_large)
        *large_counts = counts[LARGE_COUNTS];
    *datatypes = contents ? contents->type_count : 0;
    *combiner = contents ? constructors[contents->combiner].constant : MPI_COMBINER_NAMED;
    return MPI_SUCCESS;
}

static int check_room(const void *array, int64_t room, int64_t needed, const char *name)
{
    if (room < needed)
        return fail(MPI_ERR_ARG, "max_%s is %" PRId64 ", but the datatype has %" PRId64, name, room, needed);
    return array || needed == 0 ? MPI_SUCCESS : fail(MPI_ERR_ARG, "array_of_%s is a null pointer", name);
}

static int check_contents(const struct type_contents *contents, bool is_large,
                          const struct contents_arrays *arrays)
{
    int64_t counts[ARRAYS] = {0};
    int error = count_values(contents, is_large, counts);
    if (!error)
        error = check_room(arrays->integers, arrays->max_integers, counts[INTEGERS], "integers");
    if (!error)
        error = check_room(arrays->addresses, arrays->max_addresses, counts[ADDRESSES], "addresses");
    if (!error)
        error =
            check_room(arrays->large_counts, arrays->max_large_counts, counts[LARGE_COUNTS], "large_counts");
    if (!error)
        error = check_room(arrays->datatypes, arrays->max_datatypes, contents->type_count, "datatypes");
    return error;
}

int datatype_get_contents(const struct datatype *datatype, bool is_large, struct contents_arrays arrays)
{
    const struct type_contents *contents = datatype->type_contents;
    if (!contents)
        return fail(MPI_ERR_TYPE, "%s is a named datatype, which has no contents", datatype_name(datatype));
    int error = check_contents(contents, is_large, &arrays);
    if (error)
        return error;
    const int64_t *value = contents->values;
    for (const char *letter = constructors[contents->combiner].letters; *letter; letter++) {
        enum array array = array_for(contents, *letter);
        for (int64_t left = values_in(*letter, type_contents_length(contents)); left > 0; left--, value++) {
            if (array == INTEGERS)
                *arrays.integers++ = (int)*value;
            else if (array == ADDRESSES)
                *arrays.addresses++ = *value;
            else
                *arrays.large_counts++ = *value;
        }
    }
    for (int64_t i = 0; i < contents->type_count; i++) {
        if (!contents->types[i]->is_predefined)
            shared_object_open(&contents->types[i]->shared);
        arrays.datatypes[i] = datatype_to_handle(contents->types[i]);
    }
    return MPI_SUCCESS;
}
