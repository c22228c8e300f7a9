/* What the code asks of gcc and clang beyond C11, and a few one-line helpers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
#define COLD __attribute__((cold))
#define PRINTF_LIKE(format_position) __attribute__((format(printf, format_position, (format_position) + 1)))

/* Marks the declaration of data that a fast path reads, so that it is reached without the GOT. */
#define INTERNAL __attribute__((visibility("hidden")))

#define EXPORT __attribute__((visibility("default")))
#define WEAK_ALIAS(target) __attribute__((weak, alias(#target)))

#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

enum { CACHE_LINE = 64, KIB = 1024, MIB = 1024 * 1024 };

/* A callback whose real type is recorded beside it. */
typedef void any_function(void);

static inline int64_t minimum(int64_t left, int64_t right)
{
    return left < right ? left : right;
}

static inline int64_t maximum(int64_t left, int64_t right)
{
    return left > right ? left : right;
}

static inline int64_t round_up(int64_t value, int64_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* a spin must take time, and on most cores `yield` takes none */
#endif
}

static ALWAYS_INLINE void prefetch_for_writing(uintptr_t address)
{
#if defined(__x86_64__)
    /* Processors that lack this instruction ignore it, but compilers emit it only if told it exists. */
    __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch((const void *)address, 1);
#endif
}

/* Orders everything before it, stores included, before everything after it. */
static inline void full_fence(void)
{
#if defined(__x86_64__)
    /* Cheaper than mfence; the word is below the stack pointer, so that no later load waits for it. */
    __asm__ volatile("lock addl $0, -4(%%rsp)" ::: "memory", "cc");
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}
