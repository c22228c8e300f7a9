/* A host's topology, as far as a job may use it. Nothing here does I/O; agent/read_topology.h fills it in.
 *
 * It lists the allowed CPUs in hwloc's logical order, so that every core, cache, NUMA node and socket is one
 * run of the list. An object without an allowed CPU does not exist, and has no logical number.
 */
#pragma once

#include "mpiexec/placement/cpu_mask.h"

enum level {
    LEVEL_HOST,
    LEVEL_SOCKET,
    LEVEL_NUMA,
    LEVEL_L3,
    LEVEL_L2,
    LEVEL_L1,
    LEVEL_CORE,
    LEVEL_HWTHREAD,
    LEVELS
};

enum { NO_OBJECT = -1 };

extern const char *const level_names[LEVELS];

/* An object is known by the kernel's number of its first CPU, allowed or not. */
struct cpu {
    int objects[LEVELS]; /* that it is part of; a cache may be NO_OBJECT */
};

struct gpu {
    char *name; /* for CUDA_VISIBLE_DEVICES */
    int numa;   /* or NO_OBJECT */
    int socket; /* or NO_OBJECT */
};

struct topology {
    struct cpu *cpus;
    int count;
    struct gpu *gpus;
    int gpu_count;
};

/* The CPUs from position `first` of the list to just before `end`. */
struct run {
    int first;
    int end;
};

struct runs {
    struct run *items; /* from malloc */
    int count;
};

static inline int cpu_number(const struct topology *topology, int position)
{
    return topology->cpus[position].objects[LEVEL_HWTHREAD];
}

static inline struct run topology_whole(const struct topology *topology)
{
    return (struct run){0, topology->count};
}

/* The coarsest level at which the CPU at this position starts a new object. */
enum level topology_boundary(const struct topology *topology, int position);

struct run topology_object_at(const struct topology *topology, enum level level, int position);

/* The objects of a level that overlap a run, each of them whole. */
struct runs topology_objects(const struct topology *topology, enum level level, struct run within);
int topology_count(const struct topology *topology, enum level level);

void topology_add_to_mask(const struct topology *topology, struct run run, struct cpu_mask *mask);

/* Puts the CPUs in logical order. */
void topology_sort(struct topology *topology);

/* A topology without GPUs that has only the CPUs in a mask, or only the others. */
struct topology topology_filter(const struct topology *topology, const struct cpu_mask *mask, bool keeps);

void topology_free(struct topology *topology);

void put_topology(struct writer *writer, const struct topology *topology);
struct topology get_topology(struct reader *reader);
