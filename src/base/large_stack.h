/* A thread that calls MPI may have as little as 32 KiB of stack, and other libraries start with far more. */
#pragma once

/* Calls the function on the same thread, but on a stack as large as a main thread's, and returns its result.
 * That takes several system calls. The function must not run a callback of the program's, whose language may
 * check the bounds of the thread's stack. Without memory for a stack, it runs on the caller's. */
int large_stack_call(int (*function)(void *argument), void *argument);
