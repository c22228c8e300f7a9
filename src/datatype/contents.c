/* Turns a constructor's arguments into a record of contents, and a record of contents back into arguments. */
#include "datatype/contents.h"

#include <inttypes.h>
#include <stdlib.h>

#include "datatype/functions.h"

enum { TYPE_FOR_EACH = -1 };

/* A letter for each argument, in upper case for an array: c is a count, a an address, and i any other
 * integer. */
static const struct grammar {
    char letters[9];
    int length_argument; /* which one is the length of the arrays; none before it is an array */
    int types;           /* how many old ones it takes */
    int constant;        /* as MPI_Type_get_envelope reports it */
} grammars[COMBINERS] = {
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
    return strchr(grammars[combiner].letters, 'C') || strchr(grammars[combiner].letters, 'A');
}

int64_t type_contents_length(const struct type_contents *type_contents)
{
    return has_arrays(type_contents->combiner)
               ? type_contents->values[grammars[type_contents->combiner].length_argument]
               : 0;
}

int type_contents_create(enum combiner combiner, int64_t length, struct type_contents **result)
{
    /* No machine has memory for more, and no size that is derived from a smaller length overflows. */
    if (length > INT64_MAX / KIB)
        return fail_no_memory("a datatype");
    int64_t types = grammars[combiner].types == TYPE_FOR_EACH ? length : grammars[combiner].types;
    int64_t values = 0;
    for (const char *letter = grammars[combiner].letters; *letter; letter++)
        values += values_in(*letter, length);
    struct type_contents *type_contents =
        malloc(sizeof *type_contents + values * sizeof(int64_t) + types * sizeof(void *));
    if (!type_contents)
        return fail_no_memory("a datatype");
    *type_contents = (struct type_contents){.combiner = combiner, .value_count = values, .type_count = types};
    type_contents->types = (struct datatype **)&type_contents->values[values];
    *result = type_contents;
    return MPI_SUCCESS;
}

int type_contents_of_arguments(enum combiner combiner, const struct numbers *arguments,
                               struct type_contents **result)
{
    const struct grammar *grammar = &grammars[combiner];
    int64_t length = has_arrays(combiner) ? numbers_get(arguments[grammar->length_argument], 0) : 0;
    int error = type_contents_create(combiner, length, result);
    if (error)
        return error;
    int64_t *value = (*result)->values;
    for (const char *letter = grammar->letters; *letter; letter++, arguments++)
        for (int64_t i = 0; i < values_in(*letter, length); i++)
            *value++ = numbers_get(*arguments, i);
    return MPI_SUCCESS;
}

/* The array of MPI_Type_get_contents that an argument goes to. */
enum shelf { INTEGERS, ADDRESSES, LARGE_COUNTS, SHELVES };

static enum shelf shelf_of(const struct type_contents *type_contents, char letter)
{
    if (type_contents->is_large && strchr("cCaA", letter))
        return LARGE_COUNTS;
    return strchr("aA", letter) ? ADDRESSES : INTEGERS;
}

static int count_shelves(const struct type_contents *type_contents, bool is_large, int64_t counts[SHELVES])
{
    if (type_contents->is_large && !is_large)
        return fail(MPI_ERR_TYPE,
                    "the datatype was made by a _c constructor; use this function's _c form too");
    for (const char *letter = grammars[type_contents->combiner].letters; *letter; letter++)
        counts[shelf_of(type_contents, *letter)] += values_in(*letter, type_contents_length(type_contents));
    return MPI_SUCCESS;
}

int datatype_get_envelope(const struct datatype *datatype, bool is_large, int64_t *integers,
                          int64_t *addresses, int64_t *large_counts, int64_t *datatypes, int *combiner)
{
    const struct type_contents *type_contents = datatype->type_contents;
    int64_t counts[SHELVES] = {0};
    int error = type_contents ? count_shelves(type_contents, is_large, counts) : MPI_SUCCESS;
    if (error)
        return error;
    *integers = counts[INTEGERS];
    *addresses = counts[ADDRESSES];
    if (is_large)
        *large_counts = counts[LARGE_COUNTS];
    *datatypes = type_contents ? type_contents->type_count : 0;
    *combiner = type_contents ? grammars[type_contents->combiner].constant : MPI_COMBINER_NAMED;
    return MPI_SUCCESS;
}

static int check_room(const void *array, int64_t room, int64_t needed, const char *name)
{
    if (room < needed)
        return fail(MPI_ERR_ARG, "max_%s is %" PRId64 ", but the datatype has %" PRId64, name, room, needed);
    return array || needed == 0 ? MPI_SUCCESS : fail(MPI_ERR_ARG, "array_of_%s is a null pointer", name);
}

static int check_contents(const struct type_contents *type_contents, bool is_large,
                          const struct contents *contents)
{
    int64_t counts[SHELVES] = {0};
    int error = count_shelves(type_contents, is_large, counts);
    if (!error)
        error = check_room(contents->integers, contents->max_integers, counts[INTEGERS], "integers");
    if (!error)
        error = check_room(contents->addresses, contents->max_addresses, counts[ADDRESSES], "addresses");
    if (!error)
        error = check_room(contents->large_counts, contents->max_large_counts, counts[LARGE_COUNTS],
                           "large_counts");
    if (!error)
        error =
            check_room(contents->datatypes, contents->max_datatypes, type_contents->type_count, "datatypes");
    return error;
}

int datatype_get_contents(const struct datatype *datatype, bool is_large, struct contents contents)
{
    const struct type_contents *type_contents = datatype->type_contents;
    if (!type_contents)
        return fail(MPI_ERR_TYPE, "%s is a named datatype, which has no contents", datatype_name(datatype));
    int error = check_contents(type_contents, is_large, &contents);
    if (error)
        return error;
    const int64_t *value = type_contents->values;
    for (const char *letter = grammars[type_contents->combiner].letters; *letter; letter++) {
        enum shelf shelf = shelf_of(type_contents, *letter);
        for (int64_t left = values_in(*letter, type_contents_length(type_contents)); left > 0;
             left--, value++) {
            if (shelf == INTEGERS)
                *contents.integers++ = (int)*value;
            else if (shelf == ADDRESSES)
                *contents.addresses++ = *value;
            else
                *contents.large_counts++ = *value;
        }
    }
    for (int64_t i = 0; i < type_contents->type_count; i++) {
        if (!type_contents->types[i]->is_predefined)
            shared_object_open(&type_contents->types[i]->shared);
        contents.datatypes[i] = datatype_to_handle(type_contents->types[i]);
    }
    return MPI_SUCCESS;
}
