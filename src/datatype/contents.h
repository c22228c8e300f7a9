/* The contents of a derived datatype: its constructor and arguments. The datatype is built from them, and
 * keeps them for MPI_Type_get_contents and to be rebuilt for a file's data representation. */
#pragma once

#include "base/count_array.h"
#include "datatype/datatype.h"

enum combiner {
    COMBINER_DUP,
    COMBINER_CONTIGUOUS,
    COMBINER_VECTOR,
    COMBINER_HVECTOR,
    COMBINER_INDEXED,
    COMBINER_HINDEXED,
    COMBINER_INDEXED_BLOCK,
    COMBINER_HINDEXED_BLOCK,
    COMBINER_STRUCT,
    COMBINER_SUBARRAY,
    COMBINER_DARRAY,
    COMBINER_RESIZED,
    COMBINER_F90_INTEGER,
    COMBINER_F90_REAL,
    COMBINER_F90_COMPLEX,
    COMBINERS
};

/* One allocation. */
struct type_contents {
    enum combiner combiner;
    bool is_large; /* given to the constructor's _c form */
    int64_t value_count;
    int64_t type_count;
    struct datatype **types;
    int64_t values[]; /* all other arguments, in the constructor's order */
};

/* Allocates unfilled contents for a constructor whose arrays have this length. */
int type_contents_create(enum combiner combiner, int64_t length, struct type_contents **result);

/* The length of its arrays, or zero if it has none. */
int64_t type_contents_length(const struct type_contents *contents);

/* Allocates contents and fills in the values. Each of the constructor's arguments is given as an array. */
int type_contents_of_arguments(enum combiner combiner, const struct numbers *arguments,
                               struct type_contents **result);

/* Checks the values and builds a datatype with one reference and no handle. Takes ownership of the contents,
 * even on failure. */
int datatype_build(struct type_contents *contents, struct datatype **result);

/* Fills in a named type such as MPI_DOUBLE_INT. */
int datatype_build_pair(struct datatype *pair, struct datatype *value, struct datatype *index);

/* Commits a datatype, and gives it a handle that cannot be freed. */
void datatype_make_predefined(struct datatype *datatype);

/* The named type that the contents of an MPI_Type_create_f90_ call select. */
int datatype_of_kind(const struct type_contents *contents, struct datatype **result);
