/* The ranks of this job that share this host's memory. */
#pragma once

#include "boot/job.h"

/* Maps the node's memory, with that many bytes for the shared-memory transport. */
int node_open(int64_t transport_bytes);

/* Fails if this rank's settings conflict with the others'. Until then it goes by theirs, and so joins their
 * PMI fences: Open MPI's launcher can hang if a rank aborts while others are in one. */
int node_check_settings(void);

/* A process's position among the ranks that map the node's memory, or -1. It is -1 for all but this process
 * if DUNLIN_TRANSPORTS leaves out shm. */
int node_local_rank_of(struct process process);

static inline bool node_is_local(struct process process)
{
    return node_local_rank_of(process) >= 0;
}

/* Wakes a local process if it sleeps. Call it after writing something that the process may wait for. */
void node_wake(struct process process);

/* Tells the local ranks that this one has stopped using MPI, after all that it sent, or has started again. */
void node_set_left(bool has_left);

/* Whether that rank has. After a no, this process is woken when that changes. */
bool node_has_left(int local_rank);
