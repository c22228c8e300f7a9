/* The window object, and what the files of this folder share.
 *
 * A window is direct if the library allocated its memory and all its processes use the shared-memory
 * transport. Every operation is then complete when its call returns, and locks are words in shared memory. In
 * any other window the owner of the memory grants the locks and applies the accumulates, and operations go
 * through origin_queue.h, except puts and gets on memory that is mapped in the origin. Where a
 * network card can do that work instead, it does (rdma.h).
 */
#pragma once

#include "engine/wait.h"
#include "rma/regions.h"

/* The access epoch that this process is in. Those from EPOCH_FENCE on are open. */
enum epoch {
    EPOCH_NONE,
    EPOCH_AFTER_FENCE, /* a fence opens an epoch only if an operation follows it */
    EPOCH_FENCE,
    EPOCH_START,
    EPOCH_LOCK,
    EPOCH_LOCK_ALL,
};

enum lock_type { LOCK_NONE, LOCK_SHARED, LOCK_EXCLUSIVE };
enum grant_state { GRANT_NOT_ASKED, GRANT_PENDING, GRANT_RECEIVED };

/* Offsets in one rank's memory. */
struct memory_span {
    int64_t first;
    int64_t end;
};

/* What this process knows of one rank of the window. */
struct target {
    char *memory; /* in this process, if it is mapped */
    int64_t size;
    int64_t unit;
    uint64_t address;              /* of the memory in its own process */
    struct memory_span lock_free;  /* as this process last saw it; see shared_accumulate.h */
    struct rdma_queue *rdma_queue; /* NULL until it is needed */
    bool is_mapped;
    bool is_on_gpu;
    bool is_open;        /* a start or a lock lets operations go to it */
    uint8_t lock;        /* the type that this process's epoch on it has */
    uint8_t grant;       /* stays GRANT_NOT_ASKED under MPI_MODE_NOCHECK */
    int32_t dead_writer; /* of its lock, as of the last grant; see lock_queue.h */

    /* The post and complete packets from it that no call has consumed yet. */
    int posts;
    int completions;
};

/* The ranks in the window of the group that a start or a post named. */
struct epoch_group {
    int *ranks; /* from malloc; NULL outside the epoch */
    int count;
};

/* The memory of the window's ranks on this host. */
struct window_memory {
    char *address;
    int64_t offset;
    int64_t bytes;
    bool is_owned; /* this process returns it to the heap */
};

/* A failure of a GPU that no call has reported yet. */
struct gpu_failure {
    int error;
    bool is_secondary; /* the other rank knows the cause */
    char *reason;      /* from malloc; NULL if memory ran out */
};

struct win {
    struct owner owner;
    MPI_Win handle;
    struct target *targets;
    int size;
    int rank;
    bool is_direct;
    bool has_unfenced_stores;
    enum epoch epoch;
    int calls_until_poll;
    int gpu_count; /* of `gpus` */
    /* The predefined integer type that MPI_Fetch_and_op was last called with. */
    MPI_Datatype counter_type;
    int64_t counter_width;
    int lock_count;
    struct epoch_group accessed;
    struct epoch_group exposed;
    struct comm *comm;
    struct window_memory shared_memory;

    /* For a window that is not direct. */
    struct origin_queues *origin_queues;
    struct regions attached;
    int empty_attachments;
    struct lock_queue *lock_queue; /* for this process's memory */
    bool uses_progress_thread;
    bool has_rdma_atomics;    /* on all ranks, or none */
    struct rdma_window *rdma; /* NULL unless this rank uses RDMA */

    /* For memory of this process that CUDA knows; see gpu_target.h. */
    struct window_gpu *gpus;
    struct list gpu_transfers;  /* see target_handlers.c */
    struct gpu_failure failure; /* of another rank's operation on it */

    /* Attributes point to these three. */
    int flavor;
    int unit;
    int model;
    struct attributes *attributes;
    struct info *hints;
    char name[MPI_MAX_OBJECT_NAME];
};

/* The direct window that polled last, or NULL. */
extern INTERNAL struct win *recent_window;

extern INTERNAL const struct request_class window_request_class;

/* The kinds of PACKET_WINDOW, in the header's `window.type`. */
enum rma_packet {
    RMA_PACKET_SLICE,
    RMA_PACKET_LONG_PUT,
    RMA_PACKET_LONG_GET,
    RMA_PACKET_REPLY,
    RMA_PACKET_LOCK,  /* with an enum lock_state, as an int32_t */
    RMA_PACKET_GRANT, /* with the queue's `dead_writer` */
    RMA_PACKET_POST,
    RMA_PACKET_COMPLETE,
    RMA_PACKET_HANDOVER, /* of a lock by RDMA, with the rank whose lock it is, as an int32_t */
    RMA_PACKET_RELAY,
    RMA_PACKET_RELAY_REPLY,
};

static inline struct target *window_self(const struct win *win)
{
    return &win->targets[win->rank];
}

/* NULL until this process has a peer for the rank. The communicator's table would not do: it has only the
 * ranks that it has reached, and a failed collective empties it. */
static inline struct peer *window_peer(const struct win *win, int rank)
{
    struct process process = group_process(win->comm->group, rank);
    return process.job->peers[process.rank];
}

/* The error with which the rank was lost, or MPI_SUCCESS. */
static inline int window_loss_of(const struct win *win, int rank)
{
    const struct peer *peer = window_peer(win, rank);
    return peer ? peer->error : MPI_SUCCESS;
}

/* A packet to this process itself takes effect at once. */
int window_send_packet(struct win *win, int rank, enum rma_packet type, const void *body, int64_t length);

enum { EXCHANGE_LIMIT = 64 };

/* Collective. Fills `all` with each rank's record of up to EXCHANGE_LIMIT bytes, of which this rank's is
 * there already. A record's first int64_t carries whether its rank has an `error`, in which case all ranks
 * fail. */
int window_exchange(struct win *win, void *all, int64_t bytes, int error);

/* For a handler, which has no caller to fail: ends the job unless the error is the loss of that rank. */
void window_check_reply(const struct win *win, int rank, int error);

/* Fails if the rank can no longer be reached, or if some rank has given up the window after a failure. */
int window_check_alive(const struct win *win, int rank);

/* Blocks until the condition holds, or window_check_alive fails. */
typedef bool window_condition(const struct win *win, int rank, uint64_t value);
int window_await(struct win *win, int rank, window_condition *holds, uint64_t value, const char *purpose);

/* The same with a deadline, a time of clock_now. The condition gets it as its value, and must hold after
 * it. */
int window_await_until(struct win *win, int rank, window_condition *holds, int64_t deadline,
                       const char *purpose);

/* Blocks until all that was sent to the rank has left this process. */
int window_await_departure(struct win *win, int rank);

void window_poll_now(struct win *win);

/* Ends each call that a program may spin on, so that the rank that it waits for is served and gets a CPU. */
static inline void window_poll(struct win *win)
{
    if (unlikely(--win->calls_until_poll <= 0))
        window_poll_now(win);
}

/* The call has polled, so its window_poll need not. */
static inline void window_note_poll(struct win *win)
{
    win->calls_until_poll += win->calls_until_poll < 2;
}

/* Orders this process's operations on mapped memory before whatever it does next. On x86-64, only plain
 * stores need a fence for that. */
static inline void window_order_memory(struct win *win)
{
    if (unlikely(win->has_unfenced_stores)) {
        win->has_unfenced_stores = false;
        full_fence();
    }
#if !defined(__x86_64__)
    full_fence();
#endif
}

COLD int window_explain_rank(const struct win *win, int rank, const char *name);

/* Fails with MPI_ERR_RMA_SYNC, and says which epoch the process is in instead of the `wanted` one. */
COLD int window_explain_epoch(const struct win *win, const char *wanted);

static inline bool window_has_rank(const struct win *win, int rank)
{
    return (unsigned)rank < (unsigned)win->size;
}

/* Whether an operation may go to the rank with no further synchronisation. */
static inline bool window_is_open(const struct win *win, int rank)
{
    return likely(win->targets[rank].is_open) || win->epoch == EPOCH_FENCE;
}

static inline bool window_has_locked(const struct win *win, int rank)
{
    return window_has_rank(win, rank) && win->targets[rank].lock != LOCK_NONE;
}

static inline bool window_is_in_epoch(const struct win *win)
{
    return win->epoch >= EPOCH_FENCE;
}

static inline bool window_is_in_passive_epoch(const struct win *win)
{
    return win->epoch == EPOCH_LOCK || win->epoch == EPOCH_LOCK_ALL;
}

static inline int window_check_no_epoch(const struct win *win)
{
    return window_is_in_epoch(win) ? window_explain_epoch(win, "no open epoch") : MPI_SUCCESS;
}

int window_check_not_exposed(const struct win *win);
int window_check_assertions(int assertions, int allowed);

/* Whether a message to or from the rank has failed in a way that leaves the rank within reach. */
bool window_is_gpu_error(const struct win *win, int rank, int error);

/* Keeps the error and its latest explanation, unless there is an earlier one. */
void gpu_failure_keep(struct gpu_failure *failure, int error);

/* Fails with that error, if there is one, as that of an operation on the rank. */
int gpu_failure_explain(const struct gpu_failure *failure, int rank);
void gpu_failure_clear(struct gpu_failure *failure);

/* Both of those. */
static inline int gpu_failure_report(struct gpu_failure *failure, int rank)
{
    if (likely(!failure->error))
        return MPI_SUCCESS;
    int error = gpu_failure_explain(failure, rank);
    gpu_failure_clear(failure);
    return error;
}

/* Whether this process exposes these bytes. They count from its base, or from zero in a dynamic window. */
bool window_exposes(const struct win *win, int64_t offset, int64_t length);
