/* A thread that calls MPI may have as little as 32 KiB of stack, and other libraries need far more. */
#pragma once

#include <stdatomic.h>

#include "os/compiler.h"

/* Calls the function on the same thread with at least 1 MiB of stack, and returns its result. That is the
 * caller's own stack if it has the room, or if there is no memory for another. The function must not run a
 * callback of the program's, whose language may check the bounds of the thread's stack. Only the first call
 * makes system calls. */
int large_stack_call(int (*function)(void *argument), void *argument);

enum { SHALLOW_STACK_BYTES = 2 * MIB };

/* Zero unless a call on the main thread has found its stack large. No other stack can ever lie there. */
extern INTERNAL _Atomic uintptr_t large_main_stack_top;

/* For hot paths. If so, the caller has the room, and may call the function itself. */
static inline bool large_stack_is_current(void)
{
    uintptr_t top = atomic_load_explicit(&large_main_stack_top, memory_order_relaxed);
    return top - (uintptr_t)__builtin_frame_address(0) < SHALLOW_STACK_BYTES;
}
