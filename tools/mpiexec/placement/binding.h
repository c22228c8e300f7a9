/* The second step of placement: which CPUs and GPUs each rank of one host gets. Nothing here does I/O or
 * keeps state, so the head, which shows a map, and the agent, which applies it, come to the same result. */
#pragma once

#include "mpiexec/placement/topology.h"

#define GPU_VARIABLE "CUDA_VISIBLE_DEVICES"

enum binding_kind {
    BIND_SHARES, /* shares.h */
    BIND_NONE,
    BIND_OBJECTS, /* objects.h: Open MPI's and Hydra's levels */
    BIND_DOMAINS, /* domains.h: Intel MPI's */
    BIND_NUMBERS, /* each rank has an item of the list, or a rank file's, of the kernel's numbers
                     (cpu_lists.h) */
    BIND_SLOTS,   /* the same with logical numbers */
};

enum local_order { RANKS_AS_MAPPED, RANKS_FILL, RANKS_TAKE_TURNS };
enum domain_layout { LAYOUT_COMPACT, LAYOUT_PLATFORM, LAYOUT_SCATTER };
enum domain_order { ORDER_BUNCH, ORDER_COMPACT, ORDER_RANGE, ORDER_SCATTER, ORDER_SPREAD };

/* All zeros is the default. It does not own its texts. */
struct binding {
    enum binding_kind kind;
    enum level level; /* what a rank gets, or what an item of the list counts */
    int width;        /* of such objects for each rank; a domain of 0 is an equal part of the host */

    /* For BIND_OBJECTS. Ranks go round groups of objects, and take theirs from their group. */
    enum level group_level;
    int group_width;
    int ranks_per_turn;
    bool fills_objects;    /* an object gets a rank for each of its CPUs before the next gets one */
    bool keeps_to_sockets; /* no rank spans two, if all still fit */
    bool needs_width;      /* it is an error if a rank gets fewer objects */
    bool forbids_overload; /* it is an error if ranks must share a CPU */
    enum local_order order;
    enum level order_level;

    /* For BIND_DOMAINS. */
    enum domain_layout layout;
    enum domain_order domain_order;

    const char *list;        /* items with spaces between */
    bool repeats_list;       /* for further ranks, which are otherwise not bound */
    const char *cpu_set;     /* the logical numbers of the only CPUs to use, or NULL */
    const char *excluded;    /* the kernel's numbers of CPUs not to use, or NULL */
    bool counts_hwthreads;   /* as CPUs, in place of cores */
    bool uses_first_threads; /* and no other hardware thread of a core */

    bool takes_nearest_gpu;
    int gpus_per_rank; /* in their order; or 0 */
    bool is_optional;  /* ranks run unbound if they outnumber the CPUs, or the system forbids binding */
    bool is_reported;
};

struct local_rank {
    int rank;
    int app;
    const char *cpus; /* from a rank file, or NULL */
    int domain_size;  /* binding_domain_size of its own program, or 0 */
};

/* A job's ranks on one host, in their order. */
struct host_job {
    struct binding binding;
    struct local_rank *ranks;
    int count;
};

/* The ranks of other jobs on the host. */
struct neighbors {
    int ranks;
    struct cpu_mask cpus; /* that any is bound to */
};

struct seat {
    struct cpu_mask cpus; /* empty if the rank is not bound */
    char *gpus;           /* for GPU_VARIABLE, from malloc; or NULL */
};

/* Fills a seat of zeros for each rank. Returns NULL, or an error message from malloc. */
char *binding_choose(const struct host_job *job, const struct topology *topology,
                     const struct neighbors *neighbors, struct seat *seats);
void seats_free(struct seat *seats, int count);

/* What holds for a spawned job, whose ranks no list was written for. */
struct binding binding_for_children(const struct binding *parents);

static inline enum level binding_cpu_level(const struct binding *binding)
{
    return binding->counts_hwthreads ? LEVEL_HWTHREAD : LEVEL_CORE;
}

/* The CPUs of a domain, if a number gives them; otherwise 0. */
static inline int binding_domain_size(const struct binding *binding)
{
    return binding->kind == BIND_DOMAINS && binding->level == LEVEL_HWTHREAD ? binding->width : 0;
}

static inline bool binding_has_gpus(const struct binding *binding)
{
    return binding->takes_nearest_gpu || binding->gpus_per_rank > 0;
}

static inline bool binding_uses_whole_host(const struct binding *binding)
{
    return !binding->cpu_set && !binding->excluded && !binding->uses_first_threads &&
           !binding_has_gpus(binding);
}

static inline bool binding_is_default(const struct binding *binding)
{
    return binding->kind == BIND_SHARES && binding_uses_whole_host(binding);
}

/* The texts point into the message, and the ranks are from malloc. */
void put_host_job(struct writer *writer, const struct host_job *job);
struct host_job get_host_job(struct reader *reader, int job_size, int app_count);
