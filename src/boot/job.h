/* Process names. A process is a rank of a job, and a job is the processes that were started together. */
#pragma once

#include "base/list.h"
#include "wire/names.h"

/* Interned: there is one struct for each id, so jobs compare by address. */
struct job {
    struct link link;
    struct job_id id;
    int size;
    int64_t references;
    int64_t holds;       /* while positive, the peers are not destroyed */
    int *hosts;          /* for each rank a number that the ranks of one host share; NULL if all share one */
    struct peer **peers; /* by rank; each is made on first use */
    struct packed_address **packed_addresses; /* by rank, each from malloc; NULL until job_set_address */
};

struct process {
    struct job *job;
    int rank;
};

static inline bool process_is_same(struct process left, struct process right)
{
    return left.job == right.job && left.rank == right.rank;
}

/* An order and a hash on which all processes agree. */
bool process_precedes(struct process left, struct process right);
uint64_t process_hash(struct process process);

/* All that this process knows of, its own first. */
extern struct list jobs;

/* NULL if the job is unknown. */
struct job *job_find(struct job_id id);

/* Finds or makes the job, and retains it. NULL if memory ran out. */
struct job *job_intern(struct job_id id, int size);

static inline void job_retain(struct job *job)
{
    job->references++;
}

/* Frees the job with its last reference. Each peer holds one. */
void job_release(struct job *job);

static inline int job_host_of(const struct job *job, int rank)
{
    return job->hosts ? job->hosts[rank] : 0;
}

/* Keeps a copy of the process's network address for as long as its job is known. */
int job_set_address(struct process process, const struct packed_address *address);

static inline const struct packed_address *job_address(struct process process)
{
    return process.job->packed_addresses ? process.job->packed_addresses[process.rank] : NULL;
}
