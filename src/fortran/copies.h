/* Array sections with gaps, for the calls that no datatype can describe them to: the call gets a copy.
 *
 * A copy belongs to a call, and is written back and freed at its end, unless a request holds it. Each call
 * that is given that request claims the copy first, while the handle cannot yet have been reused.
 */
#pragma once

#include <stdatomic.h>

#include "fortran/array_descriptor.h"

/* The section itself if it has no gaps. */
void *section_copy(struct glue *glue, const struct array_shape *shape, bool is_output);

/* Leaves the call's copies to the request that it made. */
void copies_hold(struct glue *glue, int request, bool is_persistent);

extern INTERNAL atomic_int copies_held;
void copies_claim_held(struct glue *glue, int request, const MPI_Request *handle, bool is_start);

/* `*handle` is the request in C, and is looked at again when the call ends. */
static inline void copies_claim(struct glue *glue, int request, const MPI_Request *handle, bool is_start)
{
    if (unlikely(atomic_load_explicit(&copies_held, memory_order_relaxed)))
        copies_claim_held(glue, request, handle, is_start);
}
