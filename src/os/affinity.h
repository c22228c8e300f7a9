/* The CPUs that the calling thread runs on. */
#pragma once

#include <sched.h>

#include "os/compiler.h"

/* -1 if it is unknown. */
static inline int affinity_current_cpu(void)
{
    return sched_getcpu();
}

/* `sets` is the length of the array. Both set errno when they fail. */
static inline bool affinity_get(cpu_set_t *mask, int sets)
{
    return sched_getaffinity(0, sets * sizeof *mask, mask) == 0;
}

static inline bool affinity_set(const cpu_set_t *mask, int sets)
{
    return sched_setaffinity(0, sets * sizeof *mask, mask) == 0;
}
