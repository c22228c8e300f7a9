/* The inner loops of packing and unpacking. */
#pragma once

#include <string.h>

#include "os/compiler.h"

/* Runs of one length, in a program's memory and in packed form. */
struct run_series {
    bool is_gather; /* towards the packed form */
    int64_t length;
    int64_t count;
    uintptr_t memory;
    int64_t memory_stride;
    const int64_t *offsets; /* from `memory`, in place of the stride; may be NULL */
    char *packed;
    int64_t packed_stride;
};

/* Has a loop for each class of length, direction and kind of spacing. */
void copy_runs(const struct run_series *series);

/* Covers any length from one width to four, by moves that overlap rather than by branches. */
static ALWAYS_INLINE void copy_in_four_moves(char *to, const char *from, int64_t length, int64_t width)
{
    int64_t last = length - width;
    int64_t second = minimum(width, last);
    memcpy(to, from, width);
    memcpy(to + second, from + second, width);
    memcpy(to + last - second, from + last - second, width);
    memcpy(to + last, from + last, width);
}

/* For short runs whose lengths vary, on which memcpy's branches are often mispredicted. */
static ALWAYS_INLINE void copy_run(char *to, const char *from, int64_t length)
{
    if (length >= 8 && length <= 32)
        copy_in_four_moves(to, from, length, 8);
    else if (length >= 4 && length < 8)
        copy_in_four_moves(to, from, length, 4);
    else
        memcpy(to, from, length);
}
