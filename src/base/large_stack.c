#include "base/large_stack.h"

#include <sys/mman.h>
#include <ucontext.h>

#include "base/compiler.h"

/* Sanitizers must be told of each change of stack, and need large stacks anyway. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IS_SANITIZED true
#elif defined(__has_feature)
#define IS_SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define IS_SANITIZED false
#endif

/* The contexts are not on the caller's stack, since on aarch64 they take 9 KiB. */
struct large_stack {
    char guard[64 * KIB]; /* a multiple of every page size */
    char stack[8 * MIB];
    ucontext_t caller;
    ucontext_t callee;
    int (*function)(void *argument);
    void *argument;
    int result;
};

/* makecontext can pass on only ints. */
static _Thread_local struct large_stack *starting;

static void enter(void)
{
    struct large_stack *large = starting;
    large->result = large->function(large->argument);
}

/* False if the function has not run. */
static bool run_on(struct large_stack *large)
{
    if (mprotect(large->guard, sizeof large->guard, PROT_NONE) != 0 || getcontext(&large->callee) != 0)
        return false;
    large->callee.uc_stack = (stack_t){.ss_sp = large->stack, .ss_size = sizeof large->stack};
    large->callee.uc_link = &large->caller;
    makecontext(&large->callee, enter, 0);
    starting = large;
    return swapcontext(&large->caller, &large->callee) == 0;
}

int large_stack_call(int (*function)(void *argument), void *argument)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    struct large_stack *large =
        IS_SANITIZED ? MAP_FAILED : mmap(NULL, sizeof *large, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (large == MAP_FAILED)
        return function(argument);
    large->function = function;
    large->argument = argument;
    int result = run_on(large) ? large->result : function(argument);
    munmap(large, sizeof *large);
    return result;
}
