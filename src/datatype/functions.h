/* The MPI functions on datatypes. */
#pragma once

#include "datatype/contents.h"

/* A constructor's arguments, apart from its datatypes: arrays as they are, and single values in ONE. */
#define ARGUMENTS(...) ((const struct numbers[]){__VA_ARGS__})
#define ONE(value) NUMBERS(&(value))

int datatype_construct(enum combiner combiner, bool is_large, const struct numbers *arguments,
                       struct datatype *old, struct datatype **result);
int datatype_construct_struct(bool is_large, const struct numbers *arguments, const MPI_Datatype *handles,
                              struct datatype **result);
int datatype_dup(struct datatype *old, struct datatype **result);
int datatype_commit(struct datatype **datatype);
int datatype_free(struct datatype **datatype);

int datatype_fortran_kind(enum combiner combiner, const struct numbers *arguments, struct datatype **result);
int datatype_value_index(struct datatype *value, struct datatype *index, struct datatype **result);
int datatype_match_size(int type_class, int size, struct datatype **result);

int datatype_set_name(struct datatype *datatype, const char *name);
int datatype_get_name(const struct datatype *datatype, char *name, int *length);

int datatype_get_envelope(const struct datatype *datatype, bool is_large, int64_t *integers,
                          int64_t *addresses, int64_t *large_counts, int64_t *datatypes, int *combiner);

/* The arrays that MPI_Type_get_contents fills, and the room in each. */
struct contents_arrays {
    int64_t max_integers;
    int64_t max_addresses;
    int64_t max_large_counts;
    int64_t max_datatypes;
    int *integers;
    MPI_Aint *addresses;
    MPI_Count *large_counts;
    MPI_Datatype *datatypes;
};

#define CONTENTS(...) ((struct contents_arrays){__VA_ARGS__})

int datatype_get_contents(const struct datatype *datatype, bool is_large, struct contents_arrays arrays);

int datatype_pack(const struct buffer *in, void *out, int64_t size, int64_t *position);
int datatype_unpack(const void *in, int64_t size, int64_t *position, const struct buffer *out);
int datatype_pack_size(int64_t count, const struct datatype *datatype, int64_t *size);
int datatype_pack_external(const char *representation, const struct buffer *in, void *out, int64_t size,
                           int64_t *position);
int datatype_unpack_external(const char *representation, const void *in, int64_t size, int64_t *position,
                             const struct buffer *out);
int datatype_pack_external_size(const char *representation, int64_t count, const struct datatype *datatype,
                                int64_t *size);

static inline int datatype_get_size(const struct datatype *datatype, int64_t *size)
{
    *size = datatype->size;
    return MPI_SUCCESS;
}

static inline int datatype_get_extent(const struct datatype *datatype, int64_t *lower_bound, int64_t *extent)
{
    *lower_bound = datatype->lower_bound;
    *extent = datatype->extent;
    return MPI_SUCCESS;
}

static inline int datatype_get_true_extent(const struct datatype *datatype, int64_t *lower_bound,
                                           int64_t *extent)
{
    *lower_bound = datatype->true_lower_bound;
    *extent = datatype->true_extent;
    return MPI_SUCCESS;
}

static inline int address_of(const void *location, MPI_Aint *address)
{
    *address = (MPI_Aint)location;
    return MPI_SUCCESS;
}

static inline MPI_Aint address_difference(MPI_Aint left, MPI_Aint right)
{
    return (MPI_Aint)((uintptr_t)left - (uintptr_t)right);
}
