/* A thread that calls MPI may have as little as 32 KiB of stack, and other libraries need far more. */
#pragma once

/* Calls the function on the same thread with at least 1 MiB of stack, and returns its result. That is the
 * caller's own stack if it has the room, or if there is no memory for another. The function must not run a
 * callback of the program's, whose language may check the bounds of the thread's stack. Only the first call
 * makes system calls. */
int large_stack_call(int (*function)(void *argument), void *argument);
