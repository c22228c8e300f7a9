/* A communicator: whom its ranks name, and where its messages are matched.
 *
 * Each member chooses its own id for a communicator, and the members exchange them, so there is nothing to
 * agree on and no limit but memory. Messages may arrive as soon as the id is known to anyone.
 */
#pragma once

#include "engine/group.h"
#include "engine/match_queue.h"
#include "transport/transport.h"

/* Traffic in one lane never matches that in another. */
enum lane {
    LANE_USER,
    LANE_COLLECTIVE,
    LANE_INTERNAL, /* constructors, and the data of windows and files */
    LANE_PARTITIONED,
    LANES,
};

/* The generation tells a communicator from an earlier one in the same slot. */
struct comm_id {
    uint32_t slot;
    uint32_t generation;
};

struct lane_queues {
    struct match_queue posted;
    struct match_queue unexpected;
};

struct comm {
    struct owner owner;
    int64_t references;
    uint16_t generation;
    uint8_t closed_lanes; /* a bit for each: see engine/revocation.h */
    int rank;
    int size;
    int target_count;         /* the size of `targets` */
    struct peer **peers;      /* those of `targets`, or all NULL once a lane is closed */
    struct comm_id common_id; /* every target's id, unless `ids` is set */
    struct comm_id *ids;      /* by target; from malloc */
    struct lane_queues lanes[LANES];
    struct group *group;
    struct group *targets; /* the remote group of an intercommunicator, else `group` */
    char *name;            /* from malloc, or NULL */
    int acknowledged;      /* the number of the last death that receives from MPI_ANY_SOURCE overlook */

    /* The remainder belongs to the layers above. It starts as zero. */
    struct comm *local;   /* an intercommunicator's private intracommunicator over `group` */
    struct comm *united;  /* and its private one over both groups, on which its constructors run */
    uint32_t collectives; /* how many blocking ones were started */
    uint32_t votes;       /* the same for agreements */
    struct coll_state *coll_state;
    struct bsend_pool *bsend_pool;
    struct attributes *attributes;
    struct topology *topology;
    struct info *hints;
    struct session *session;
    struct gpu_stream *stream; /* that of MPIX_Stream_comm_create */
    void *host;                /* the window or file whose private communicator this is */
    /* Frees what those layers hung here, when the last reference goes. It must not wait or run a callback. */
    void (*finish)(struct comm *comm);
};

/* Makes MPI_COMM_WORLD and MPI_COMM_SELF, whose ids are the same in every process. They last until the
 * process ends, and are not live until MPI_Init opens them. */
int comm_prepare(void);

static inline struct comm *comm_predefined(uint32_t index)
{
    return object_at(OBJECT_COMM, index);
}

/* A live communicator with one reference, which has an id and accepts messages, but has no members yet. */
int comm_allocate(struct comm **comm);

/* Retains both groups. They are the same pointer exactly for an intracommunicator. */
int comm_set_groups(struct comm *comm, struct group *group, struct group *targets);

/* Copies one id for each target. The communicator can then send. */
int comm_set_ids(struct comm *comm, const struct comm_id *ids);

static inline struct comm_id comm_own_id(const struct comm *comm)
{
    return (struct comm_id){object_index(comm), comm->generation};
}

static inline struct comm_id comm_id_at(const struct comm *comm, int target)
{
    return comm->ids ? comm->ids[target] : comm->common_id;
}

/* The communicator that an arriving packet names, or NULL if it is gone. */
static inline struct comm *comm_find(uint32_t slot, uint16_t generation)
{
    struct comm *comm = object_find_any(OBJECT_COMM, slot);
    return likely(comm && comm->generation == generation) ? comm : NULL;
}

static inline bool comm_is_inter(const struct comm *comm)
{
    return comm->targets != comm->group;
}

/* For messages to the user. */
const char *comm_name(const struct comm *comm);

void comm_destroy(struct comm *comm);

static inline struct comm *comm_retain(struct comm *comm)
{
    comm->references++;
    return comm;
}

static inline void comm_release(struct comm *comm)
{
    if (unlikely(--comm->references == 0))
        comm_destroy(comm);
}

int comm_make_peer(struct comm *comm, int target, struct peer **peer);

/* The peer behind a target rank, with its transport chosen. */
static inline int comm_peer(struct comm *comm, int target, struct peer **peer)
{
    *peer = comm->targets->peers[target];
    return likely(*peer && (*peer)->transport) ? MPI_SUCCESS : comm_make_peer(comm, target, peer);
}
