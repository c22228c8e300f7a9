#include "os/large_stack.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The guard is a multiple of every page size. */
enum { ROOM_NEEDED = MIB, STACK_BYTES = 8 * MIB, GUARD_BYTES = 64 * KIB };

/* The stack that the thread was given, or the large one while it runs there. A coroutine's lies outside. */
struct bounds {
    uintptr_t bottom;
    size_t bytes;
    bool is_known;
};

static _Thread_local struct bounds bounds;

_Atomic uintptr_t large_main_stack_top;

/* Kept for the next call, from whichever thread. */
static _Atomic(char *) spare_stack;

/* Unlike swapcontext, this makes no system call, and debuggers can unwind through it. */
INTERNAL int call_on_stack(void *argument, int (*function)(void *argument), char *top);

#if defined(__x86_64__)
#define CALL_ON_STACK_BODY                                                                                   \
    "push %rbp\n"                                                                                            \
    ".cfi_def_cfa_offset 16\n"                                                                               \
    ".cfi_offset %rbp, -16\n"                                                                                \
    "mov %rsp, %rbp\n"                                                                                       \
    ".cfi_def_cfa_register %rbp\n"                                                                           \
    "mov %rdx, %rsp\n"                                                                                       \
    "call *%rsi\n"                                                                                           \
    "leave\n"                                                                                                \
    ".cfi_def_cfa %rsp, 8\n"                                                                                 \
    "ret\n"
#elif defined(__aarch64__)
#define CALL_ON_STACK_BODY                                                                                   \
    "stp x29, x30, [sp, -16]!\n"                                                                             \
    ".cfi_def_cfa_offset 16\n"                                                                               \
    ".cfi_offset x29, -16\n"                                                                                 \
    ".cfi_offset x30, -8\n"                                                                                  \
    "mov x29, sp\n"                                                                                          \
    ".cfi_def_cfa_register x29\n"                                                                            \
    "mov sp, x2\n"                                                                                           \
    "blr x1\n"                                                                                               \
    "mov sp, x29\n"                                                                                          \
    "ldp x29, x30, [sp], 16\n"                                                                               \
    ".cfi_def_cfa sp, 0\n"                                                                                   \
    "ret\n"
#endif

#ifdef CALL_ON_STACK_BODY
__asm__(".pushsection .text\n"
        ".balign 16\n"
        ".globl call_on_stack\n"
        ".hidden call_on_stack\n"
        ".type call_on_stack, %function\n"
        "call_on_stack:\n"
        ".cfi_startproc\n" CALL_ON_STACK_BODY ".cfi_endproc\n"
        ".size call_on_stack, . - call_on_stack\n"
        ".popsection\n");
#else
/* Other processors stay on the caller's stack. */
int call_on_stack(void *argument, int (*function)(void *argument), char *top)
{
    (void)top;
    return function(argument);
}
#endif

/* A stack that cannot be measured counts as having no room. */
static COLD struct bounds measure_own_stack(void)
{
    pthread_attr_t attributes;
    void *bottom = NULL;
    size_t bytes = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        if (pthread_attr_getstack(&attributes, &bottom, &bytes) != 0)
            bytes = 0;
        pthread_attr_destroy(&attributes);
    }
    return (struct bounds){(uintptr_t)bottom, bytes, true};
}

/* NULL if memory ran out. */
static char *map_stack(void)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
    char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (stack == MAP_FAILED)
        return NULL;
    if (mprotect(stack, GUARD_BYTES, PROT_NONE) == 0)
        return stack;
    munmap(stack, STACK_BYTES);
    return NULL;
}

static NEVER_INLINE int call_elsewhere(int (*function)(void *argument), void *argument)
{
    char *stack = atomic_exchange(&spare_stack, NULL);
    if (!stack)
        stack = map_stack();
    if (!stack)
        return function(argument);
    struct bounds own = bounds;
    bounds = (struct bounds){(uintptr_t)stack, STACK_BYTES, true};
    int result = call_on_stack(argument, function, stack + STACK_BYTES);
    bounds = own;
    char *surplus = atomic_exchange(&spare_stack, stack);
    if (surplus)
        munmap(surplus, STACK_BYTES);
    return result;
}

int large_stack_call(int (*function)(void *argument), void *argument)
{
    if (unlikely(!bounds.is_known)) {
        bounds = measure_own_stack();
        if (bounds.bytes >= SHALLOW_STACK_BYTES + ROOM_NEEDED && syscall(SYS_gettid) == getpid())
            atomic_store_explicit(&large_main_stack_top, bounds.bottom + bounds.bytes, memory_order_relaxed);
    }
    uintptr_t room = (uintptr_t)__builtin_frame_address(0) - bounds.bottom;
    bool has_room = room >= ROOM_NEEDED && room <= bounds.bytes;
    return likely(has_room) ? function(argument) : call_elsewhere(function, argument);
}
