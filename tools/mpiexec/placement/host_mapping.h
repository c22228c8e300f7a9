/* The hosts that have agents. Nothing here does I/O: the first use of a host puts the frames that start its
 * agent in the outbox. */
#pragma once

#include "mpiexec/placement/job_spec.h"

struct host {
    char *name;
    int parent; /* the host whose agent started this one's, or HEAD */
    bool is_lost;
    int64_t credit_owed;
    bool is_surveyed;
    struct topology topology; /* without CPUs until it has answered the survey */
};

struct cluster {
    const struct options *options;
    const struct host_entry *own_entry; /* the head's host in the allocation, or NULL */
    struct writer outbox;               /* frames to the agents */
    struct host *hosts;                 /* by number; the entry for HEAD is unused */
    int count;
    int open_surveys;
    bool has_mapped;   /* the first job */
    int64_t next_slot; /* of the options' hosts */
};

void cluster_open(struct cluster *cluster, const struct options *options);
void cluster_close(struct cluster *cluster);

/* Sends a frame without fields to every agent. */
void cluster_broadcast(struct cluster *cluster, enum frame_kind kind);

/* The number of the host that an entry names. If it has no agent, the first gives HEAD, and the second starts
 * one. */
int cluster_find_host(const struct cluster *cluster, const struct host_entry *named);

/* Whether mpiexec runs there. Within a step of Slurm's, that host's agent may not be the local one. */
bool cluster_is_own_host(const struct cluster *cluster, const struct host_entry *named);
int cluster_use_host(struct cluster *cluster, const struct host_entry *named);
