/* What the processor can do beyond what the library was compiled for. */
#pragma once

#include <stdatomic.h>

#include "os/compiler.h"

enum cpu_feature {
    CPU_IS_KNOWN = 1,
    CPU_AVX2 = 2,
    CPU_AVX512 = 4,
    /* Its string instruction overwrites cache lines without first fetching them from another core. */
    CPU_FAST_STRINGS = 8,
};

extern INTERNAL _Atomic unsigned cpu_features;

COLD unsigned cpu_detect(void);

/* Finds out at first need rather than at load time, since asking is slow in a virtual machine. */
static inline bool cpu_has(enum cpu_feature feature)
{
    unsigned features = atomic_load_explicit(&cpu_features, memory_order_relaxed);
    return (likely(features) ? features : cpu_detect()) & feature;
}
