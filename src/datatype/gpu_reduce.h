/* Reductions on operands of which some are on a GPU. */
#pragma once

#include "datatype/op.h"

/* Whether a kernel does it. Users' operations, and the formats of 128 bits that GPUs lack, run on the host.
 */
bool gpu_can_reduce(const struct op *op, const struct datatype *datatype);

/* result = left op right, for payloads of one length that hold elements of `basic`, and an operation that
 * gpu_can_reduce. `result` may be either of the others. */
int gpu_reduce(const struct op *op, const struct datatype *basic, const struct payload *left,
               const struct payload *right, const struct payload *result);
