/* How much memory malloc has handed out. */
#pragma once

#include <malloc.h>
#include <stdint.h>

static inline int64_t heap_bytes_in_use(void)
{
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 heap = mallinfo2();
#else
    struct mallinfo heap = mallinfo();
#endif
    return (int64_t)heap.uordblks + (int64_t)heap.hblkhd;
}
