/* The arithmetic of the predefined operations: result[i] = left[i] op right[i].
 *
 * `op` is the index of an operation that suits the type. The arrays need no alignment, and `result` may be
 * either of the others. The instruction set that runs has no effect on the values.
 */
#pragma once

#include "datatype/datatype.h"

/* On `bytes` bytes of elements of a predefined type, in packed form. */
void kernel_combine(uint32_t op, const struct datatype *basic, const void *left, const void *right,
                    void *result, int64_t bytes);

/* On pairs, either packed or as they lie in memory. Padding is left alone. */
void kernel_minloc_maxloc(uint32_t op, const struct datatype *pair, const void *left, const void *right,
                          void *result, int64_t count, bool is_packed);
