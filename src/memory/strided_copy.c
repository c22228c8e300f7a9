#include "memory/strided_copy.h"

enum { PREFETCH_DISTANCE = 4 * KIB, PREFETCH_LEAST_BYTES = KIB, GROUP = 8 };

/* `width` is a constant, so each memcpy is a load and a store. Two moves that overlap cover any length up to
 * twice the width. */
static ALWAYS_INLINE void move(uintptr_t to, uintptr_t from, int64_t length, int64_t width)
{
    memcpy((void *)to, (const void *)from, width);
    if (length > width)
        memcpy((void *)(to + length - width), (const void *)(from + length - width), width);
}

/* What each copy of the loop is specialised for. */
struct manner {
    int64_t width;
    bool is_gather;
    bool is_indexed;
};

static ALWAYS_INLINE void step(struct run_series *series, int64_t length, struct manner manner)
{
    uintptr_t memory = series->memory + (manner.is_indexed ? *series->offsets++ : 0);
    uintptr_t packed = (uintptr_t)series->packed;
    move(manner.is_gather ? packed : memory, manner.is_gather ? memory : packed, length, manner.width);
    series->packed = (char *)(packed + series->packed_stride);
    if (!manner.is_indexed)
        series->memory += series->memory_stride;
}

/* The packed form is usually a transport's buffer, whose lines another core holds. Small moves alone keep too
 * few of them in flight, so they are asked for well ahead. */
static ALWAYS_INLINE void copy_all(struct run_series series, int64_t length, struct manner manner)
{
    int64_t left = series.count;
    if (series.packed_stride == length && length <= CACHE_LINE && left * length >= PREFETCH_LEAST_BYTES) {
        uintptr_t ahead = (uintptr_t)series.packed;
        series.packed_stride = length; /* now known to the compiler */
        for (; left >= GROUP; left -= GROUP) {
            uintptr_t limit = (uintptr_t)series.packed + minimum(left * length, PREFETCH_DISTANCE);
            for (; ahead < limit; ahead += CACHE_LINE) {
                if (manner.is_gather)
                    prefetch_for_writing(ahead);
                else
                    __builtin_prefetch((const void *)ahead);
            }
#pragma GCC unroll 8
            for (int64_t i = 0; i < GROUP; i++)
                step(&series, length, manner);
        }
    }
#pragma GCC unroll 2
    for (; left > 0; left--)
        step(&series, length, manner);
}

static ALWAYS_INLINE void copy_sized(const struct run_series *series, int64_t length, int64_t width)
{
    if (series->offsets && series->is_gather)
        copy_all(*series, length, (struct manner){width, true, true});
    else if (series->offsets)
        copy_all(*series, length, (struct manner){width, false, true});
    else if (series->is_gather)
        copy_all(*series, length, (struct manner){width, true, false});
    else
        copy_all(*series, length, (struct manner){width, false, false});
}

/* For a length from the width to twice that. */
static ALWAYS_INLINE void copy_around(const struct run_series *series, int64_t width)
{
    if (series->length <= width)
        copy_sized(series, width, width);
    else
        copy_sized(series, series->length, width);
}

void copy_runs(const struct run_series *series)
{
    int64_t length = series->length;
    if (length < 2)
        copy_sized(series, 1, 1);
    else if (length < 4)
        copy_around(series, 2);
    else if (length < 8)
        copy_around(series, 4);
    else if (length < 16)
        copy_around(series, 8);
    else if (length < 32)
        copy_around(series, 16);
    else if (length <= 64)
        copy_around(series, 32);
    else
        copy_sized(series, length, length);
}
