/* Compares the type signatures of a send and a receive.
 *
 * Two basic types agree if they are stored alike, or if either is MPI_BYTE or MPI_PACKED. Only the bytes that
 * arrive are compared, so a message may be shorter than its receive.
 */
#pragma once

#include "datatype/datatype.h"
#include "wire/codec.h"

struct type_mismatch {
    int64_t position;
    const struct datatype *sent; /* NULL if the signatures match */
    const struct datatype *received;
};

/* Encodes the type signature of the first `bytes` of consecutive elements. */
void type_matching_encode(struct writer *writer, const struct datatype *datatype, int64_t bytes);

struct type_mismatch type_matching_compare(struct reader sent, const struct datatype *received,
                                           int64_t bytes);
