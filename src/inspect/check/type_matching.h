/* Compares the type signatures of a send and a receive.
 *
 * Two basic types agree if they are stored alike, or if either is MPI_BYTE or MPI_PACKED. Only the bytes that
 * arrive are compared, so a message may be shorter than its receive.
 */
#pragma once

#include "datatype/datatype.h"
#include "wire/codec.h"

struct disagreement {
    int64_t position;
    const struct datatype *sent; /* NULL if there is none */
    const struct datatype *received;
};

/* Describes the first `bytes` of the signature of consecutive elements. */
void typing_put(struct writer *writer, const struct datatype *datatype, int64_t bytes);

struct disagreement typing_compare(struct reader sent, const struct datatype *received, int64_t bytes);
