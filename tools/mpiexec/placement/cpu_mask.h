/* Sets of CPUs, by the kernel's numbers. */
#pragma once

#include "mpiexec/common/process.h"

enum { CPU_LIMIT = 8 * sizeof(struct cpu_mask) };

static inline bool cpu_mask_has(const struct cpu_mask *mask, int cpu)
{
    return CPU_ISSET_S(cpu, sizeof *mask, mask->sets);
}

static inline void cpu_mask_add(struct cpu_mask *mask, int cpu)
{
    CPU_SET_S(cpu, sizeof *mask, mask->sets);
}

static inline void cpu_mask_add_all(struct cpu_mask *mask, const struct cpu_mask *more)
{
    CPU_OR_S(sizeof *mask, mask->sets, mask->sets, more->sets);
}

static inline int cpu_mask_count(const struct cpu_mask *mask)
{
    return CPU_COUNT_S(sizeof *mask, mask->sets);
}

/* Adds a list such as "0-3,8", and moves past it. False if there is none, or a number is beyond the limit. */
bool cpu_mask_read(struct cpu_mask *mask, const char **text);

/* The same for a text that must hold nothing else. */
bool cpu_mask_parse(struct cpu_mask *mask, const char *text);

/* The mask as such a list, from malloc. */
char *cpu_mask_format(const struct cpu_mask *mask);
