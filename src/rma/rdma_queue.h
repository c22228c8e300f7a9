/* The operations that this process's card is doing on one rank of a window.
 *
 * They are not ordered with each other, but leave the queue in the order of their start, so one number says
 * what is complete. A queue and the keys in it are made at the first access to its rank.
 */
#pragma once

#include "engine/request.h"
#include "rma/rdma_window.h"

struct rdma_queue {
    struct link link;
    struct win *win;
    int rank;
    struct peer *peer;
    const struct remote_access *access;
    struct remote_key
        *control_key; /* NULL until the card reaches the rank, or if that has no control block */
    struct remote_key *short_put_key; /* that of the memory, once the fast path may use it */
    bool is_reached;
    bool has_atomics;
    bool is_on_this_host;
    bool has_unflushed_puts;

    struct list operations;
    int length;
    uint64_t issued;
    int failure; /* fails all later operations */
    struct gpu_failure gpu_failure;

    struct directory_cache directory;

    /* The rank's two spin locks, as this process last saw them free. */
    uint64_t waiters_lock;
    uint64_t accumulate_lock;
    uint64_t taken_accumulate_lock; /* its value before this process, which has it, changed that */

    /* See rdma_batch.c. */
    struct list batch;
    int batch_length;
    bool is_applying_batch;

    uint64_t held_lock; /* what this process's request counts for in the rank's lock word */
};

enum rdma_kind { RDMA_GET, RDMA_PUT, RDMA_ATOMIC, RDMA_FLUSH };
enum rdma_state { RDMA_IN_FLIGHT, RDMA_RELAYED, RDMA_FAILED, RDMA_DONE };

struct rdma_operation {
    struct link link;
    struct remote_operation remote; /* without a key it is relayed */
    struct rdma_queue *queue;
    uint64_t number;
    uint8_t kind;
    uint8_t state;
    bool is_short; /* its data */
    bool is_on_control_block;
    bool only_adds; /* its order among others that do makes no difference */
    struct remote_atomic atomic;
    struct remote_region *region; /* retained, or NULL */
    struct request *request;      /* completes when this leaves the queue */

    /* Optional. Runs when the operation has succeeded. If it returns false, the operation is done again. */
    bool (*conclude)(struct rdma_operation *operation);

    /* Where rdma_deliver puts what was fetched. The layout is retained. */
    struct payload result;
    int64_t result_position;
    _Alignas(uint64_t) char data[];
};

struct rdma_queue *rdma_queue_create(struct win *win, int rank);

/* NULL if memory ran out. The first call for a rank of this host may wait for it. */
static inline struct rdma_queue *rdma_queue_to(struct win *win, int rank)
{
    struct rdma_queue *queue = win->targets[rank].rdma_queue;
    return likely(queue) ? queue : rdma_queue_create(win, rank);
}

/* Waits for the operations in flight. */
void rdma_queues_destroy(struct win *win);

bool rdma_try_to_reach(struct rdma_queue *queue);

/* It starts to connect if need be, and does not wait. */
static inline bool rdma_reaches(struct rdma_queue *queue)
{
    return likely(queue->is_reached) || rdma_try_to_reach(queue);
}

/* With that many bytes of `data`. Lack of memory is fatal, since part of an operation may have been done, and
 * a lock may be held. */
struct rdma_operation *rdma_operation_create(struct rdma_queue *queue, enum rdma_kind kind,
                                             int64_t data_bytes);
struct rdma_operation *rdma_operation_on_region(struct rdma_queue *queue, enum rdma_kind kind,
                                                int64_t data_bytes, struct remote_region *region);

/* For one that has not started. */
void rdma_operation_destroy(struct rdma_operation *operation);

void rdma_set_result(struct rdma_operation *operation, const struct payload *result, int64_t position);

/* A `conclude` that copies the operation's buffer to its result. */
bool rdma_deliver(struct rdma_operation *operation);

/* Both take the operation. The first returns false if the card refuses it, which it does with a buffer that
 * cannot be registered. With the second, the queue fails then, unless the operation can be relayed. */
bool rdma_try(struct rdma_operation *operation);
void rdma_start(struct rdma_operation *operation);

/* As rdma_try, for a put with `short_put_key`. Also false if the queue has no room. */
bool rdma_try_put(struct rdma_queue *queue, void *buffer, uint64_t address, int64_t bytes);

/* For an operation in the queue, whose card or relay has done it. */
void rdma_succeed(struct rdma_operation *operation);

/* A wait that ends only by the card's doing, or a relay's. */
typedef bool rdma_condition(const struct rdma_queue *queue, uint64_t value);
void rdma_await(struct rdma_queue *queue, rdma_condition *holds, uint64_t value);

/* Waits until the queue is short enough for another operation. */
void rdma_await_room(struct rdma_queue *queue);

/* Gives the program a request for all operations so far, unless they are complete. */
int rdma_make_request(struct rdma_queue *queue, struct request **request);

/* Wait until the operations so far are complete at the origin, and at the target. */
int rdma_drain(struct rdma_queue *queue);
int rdma_flush(struct rdma_queue *queue);

/* The latter for all ranks. A failure stays in its queue. */
void rdma_flush_all(struct win *win);

/* rdma_relay.c. It fails only if the rank is lost. */
int rdma_send_relay(const struct rdma_operation *operation);
