/* Contiguous copies of array sections, for the calls in which no datatype can describe the gaps.
 *
 * A copy belongs to a call, and is written back and freed when the call ends, unless the call leaves it to a
 * request. A later call on that request claims the copy before it calls C, because the handle may be reused
 * as soon as the request is freed.
 */
#pragma once

#include <stdatomic.h>

#include "fortran/array_descriptor.h"

/* Returns a contiguous copy, or the section itself if it has no gaps. */
void *section_copy(struct glue *glue, const struct array_shape *shape, bool is_output);

/* Leaves the call's copies to the request that it made. */
void copies_hold(struct glue *glue, int request, bool is_persistent);

extern INTERNAL atomic_int copies_held;
void copies_claim_held(struct glue *glue, int request, const MPI_Request *handle, bool is_start);

/* Takes a request's copies for this call. `*handle` is the C request, and is read again when the call ends.
 */
static inline void copies_claim(struct glue *glue, int request, const MPI_Request *handle, bool is_start)
{
    if (unlikely(atomic_load_explicit(&copies_held, memory_order_relaxed)))
        copies_claim_held(glue, request, handle, is_start);
}
