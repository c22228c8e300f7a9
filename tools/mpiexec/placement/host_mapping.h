/* Maps ranks to hosts. Nothing here does I/O: the first use of a host puts the frames that start its agent in
 * the outbox. */
#pragma once

#include "mpiexec/placement/job_spec.h"

struct host {
    char *name;
    int parent; /* the host whose agent started this one's, or HEAD */
    bool is_lost;
    int64_t credit_owed;
};

struct cluster {
    const struct options *options;
    const struct host_entry *own_entry; /* the head's host in the allocation, or NULL */
    struct writer outbox;               /* frames to the agents */
    struct host *hosts;                 /* by number; the entry for HEAD is unused */
    int count;
    bool has_adopted;  /* the process that started mpiexec has been given its slot */
    int64_t next_slot; /* of the options' hosts */
};

void cluster_open(struct cluster *cluster, const struct options *options);
void cluster_close(struct cluster *cluster);

/* Sends a frame without fields to every agent. */
void cluster_broadcast(struct cluster *cluster, enum frame_kind kind);

/* The slots of a list, or of the options' hosts if it is empty. */
int cluster_count_slots(const struct cluster *cluster, const struct host_list *list);

/* Chooses hosts for `count` ranks from such a list, going round it as often as it takes. */
void cluster_place(struct cluster *cluster, const struct host_list *list, int count, int *hosts);
