/* Type signatures: which basic elements a datatype's packed form consists of. */
#pragma once

#include "datatype/datatype.h"

/* A part of a signature that repeats one pattern. */
struct member {
    int64_t position; /* the bytes and the basic elements before it */
    int64_t elements;
    const struct datatype *pattern;
};

struct members {
    int64_t count;
    struct member items[]; /* one more holds the totals */
};

/* Both give a datatype whose size is known its pattern, basic type and external size. The first is for copies
 * of one type, the second for `lengths[i]` copies of each `types[i]`. */
void signature_repeat(struct datatype *datatype, const struct datatype *old);
int signature_join(struct datatype *datatype, int64_t count, const int64_t *lengths,
                   struct datatype *const *types);

/* The type of the basic element at a byte of the packed form. `*bytes` is cut to where another may begin. */
const struct datatype *type_signature_at(const struct datatype *datatype, int64_t position, int64_t *bytes);
