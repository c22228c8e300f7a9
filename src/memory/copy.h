/* Copies to and from a program's buffers. Every such copy that the CPU makes goes through this folder. */
#pragma once

#include <string.h>

#include "os/compiler.h"

/* The ranges may overlap. */
static inline void copy_user_data(void *to, const void *from, size_t bytes)
{
    memmove(to, from, bytes);
}

/* As memcpy, by the means that is fastest when the lines are in another cache. */
void copy_between_cores(void *to, const void *from, size_t bytes);

/* For a target that is not in this core's cache: where the CPU can, it is not fetched first. */
void copy_overwriting(void *to, const void *from, size_t bytes);

#if defined(__x86_64__)
enum { COPY_CAN_BYPASS = true };
#else
enum { COPY_CAN_BYPASS = false };
#endif

/* Copies without going through the caches, where the CPU can. Such stores keep
 * no order with others until copy_end_bypassing. */
void copy_bypassing(char *to, const char *from, size_t bytes);
void copy_end_bypassing(void);

/* Copies `width` to twice `width` bytes as two pieces that may overlap. */
static ALWAYS_INLINE void copy_ends(char *to, const char *from, size_t bytes, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + bytes - width, from + bytes - width, width);
}

/* Makes no call for the lengths that fit a ring's first cache line, whose latency matters most. */
enum { COPY_INLINE_LIMIT = 40 };

/* The commonest lengths are tried first: 8 to 16, and then 4 to 7. A shorter one wraps around in the test. */
static ALWAYS_INLINE void copy_bytes(void *to, const void *from, size_t bytes)
{
    if (likely(bytes - 8 <= 8)) {
        copy_ends(to, from, bytes, 8);
    } else if (bytes - 4 < 4) {
        copy_ends(to, from, bytes, 4);
    } else if (bytes > COPY_INLINE_LIMIT) {
        copy_between_cores(to, from, bytes);
    } else if (bytes > 16) {
        copy_ends(to, from, bytes, 16);
        memcpy((char *)to + bytes / 2 - 4, (const char *)from + bytes / 2 - 4, 8);
    } else if (bytes > 0) {
        copy_ends(to, from, bytes, 1);
        ((char *)to)[bytes / 2] = ((const char *)from)[bytes / 2];
    }
}
