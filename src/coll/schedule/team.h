/* Teams: the ranks that an algorithm runs among. A team is a whole communicator, its ranks on one host, or
 * one leader from each host. Every field that selects an algorithm is equal on all members. */
#pragma once

#include "base/assert.h"
#include "base/number_pool.h"
#include "engine/comm_state.h"

struct team {
    struct comm *comm;
    int rank;
    int size;
    const int *members;  /* their ranks in `comm`; NULL if the team is all of its targets */
    int replaced_member; /* the member whose place `substitute` takes, or -1 */
    int substitute;
    bool is_on_one_host;
    bool is_oversubscribed; /* the members share one host and compete for its CPUs */
    /* Set if the team spans hosts, and some host has several members. */
    const struct hosts *hosts;
};

/* Hosts are numbered in the order of their lowest ranks, which lead them. */
struct hosts {
    struct team within;   /* this process's host */
    struct team leaders;  /* its `rank` is the number of this process's host */
    int *host_of;         /* by rank */
    int *ranks;           /* sorted by host */
    int *starts;          /* where each host begins in `ranks`, and where the last one ends */
    bool are_consecutive; /* `ranks` ascends, so going host by host keeps the order of ranks */
    int storage[];
};

struct coll_state {
    /* On an intercommunicator, `rank` is local, and `size` counts the remote group. */
    struct team everyone;
    const struct team *local; /* the local group of an intercommunicator */
    struct hosts *hosts;
    struct staging_buffer *staging_buffer;
    int staging_buffer_demand;
    struct barrier_region *barrier_region;
    bool has_tried_barrier_region;
    uint32_t next_shm_barrier;
    uint32_t nonblocking_count;
    uint32_t persistent_count;
    struct list unfinished;             /* the nonblocking schedules that a task resumes, oldest first */
    struct number_pool persistent_tags; /* the sequence numbers in the tags of persistent schedules */
    bool has_failed;                    /* a collective failed, and may have left messages behind */
};

/* Makes comm->coll_state, without communicating. */
int coll_state_create(struct comm *comm);

static inline int team_member(const struct team *team, int rank)
{
    if (likely(!team->members))
        return rank;
    return rank == team->replaced_member ? team->substitute : team->members[rank];
}

/* The member `distance` after `rank`, wrapping around. */
static inline int team_shift(const struct team *team, int rank, int distance)
{
    ASSERT(rank + distance >= -team->size && rank + distance < 2 * team->size);
    int shifted = rank + distance;
    if (shifted < 0)
        return shifted + team->size;
    return shifted < team->size ? shifted : shifted - team->size;
}

/* The two levels of a rooted collective. The root replaces the leader of its own host. */
struct levels {
    struct team leaders;
    int root_host;
    int leader; /* of this process's host, as a member of `within` */
};

struct levels hosts_levels(const struct hosts *hosts, int root);
