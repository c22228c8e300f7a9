/* Reduction operations. */
#pragma once

#include "datatype/datatype.h"

struct op {
    struct shared_object shared;
    bool is_commutative;
    bool is_predefined;
    bool is_large;    /* the function takes an MPI_Count */
    uint8_t families; /* those that a predefined operation applies to */
    any_function *function;
};

int op_prepare(void);

static inline struct op *op_predefined(uint32_t index)
{
    return object_at(OBJECT_OP, index);
}

void op_retain(struct op *op);
void op_release(struct op *op);

/* Whether a reduction may apply the operation to the datatype. MPI_REPLACE and MPI_NO_OP never pass. */
int check_op_applies(const struct op *op, const struct datatype *datatype);

/* result[i] = left[i] op right[i], for `count` elements laid out as the datatype says. `result` may be
 * `right` or separate from both; for a predefined operation it may also be `left`. A user's operation runs as
 * a callback, without the library's lock. Each array may be any kind of memory, and only a GPU can make it
 * fail. */
int op_combine(const struct op *op, struct datatype *datatype, const void *left, const void *right,
               void *result, int64_t count);

/* The same for arrays that are known to be the host's. */
void op_combine_on_host(const struct op *op, struct datatype *datatype, const void *left, const void *right,
                        void *result, int64_t count);

/* Whether an accumulate may: the operation is predefined, and the datatype is made of one predefined type
 * that suits it. MPI_REPLACE and MPI_NO_OP suit all. */
int check_op_accumulates(const struct op *op, const struct datatype *datatype);

/* target[i] = target[i] op origin[i], for an operation that passed check_op_accumulates. Both hold `bytes`
 * bytes of whole elements of `basic` in packed form, in the host's memory and at any alignment. Of `basic` it
 * reads only the size, the family and the formats. */
void op_apply(const struct op *op, const struct datatype *basic, void *target, const void *origin,
              int64_t bytes);

/* The MPI functions. */
int op_create(any_function *function, bool is_large, int is_commutative, struct op **result);
int op_free(struct op **op);
int op_commutative(const struct op *op, int *is_commutative);
int op_reduce_local(const struct buffer *in, const struct buffer *inout, const struct op *op);
