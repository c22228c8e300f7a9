/* An operation on one of the program's CUDA streams.
 *
 * The call that enqueues it puts the copy of its data to the host on the stream, and after that a host
 * function. When the driver runs that, a task starts an ordinary send, receive or allreduce on the host's
 * memory. So operations start in the order of their stream, and the thread that makes progress has no need of
 * the GPU. The stream goes on meanwhile, until it gets to a wait (stream_wait.h).
 */
#pragma once

#include "engine/message.h"
#include "stream/staging.h"

struct stream_operation {
    enum stream_operation_kind { ENQUEUED_SEND, ENQUEUED_RECEIVE, ENQUEUED_ALLREDUCE } kind;
    enum { ENQUEUED_AHEAD, ENQUEUED_STARTED, ENQUEUED_DONE } state; /* at first it is ahead of its stream */
    const char *function;
    struct cuda_queue queue;
    struct envelope envelope; /* its communicator is retained until stream_operation_report */
    struct staging outgoing;  /* none for a receive, and for an allreduce in place */
    struct staging incoming;
    struct request *part; /* does the work; an allreduce has it from the beginning */
    bool is_cancelled;

    /* Once it is done. */
    int error;
    MPI_Status status;
    int64_t bytes_to_deliver; /* from the pinned copy of `incoming` to the GPU */

    /* Its owner's. */
    void (*on_done)(struct stream_operation *operation); /* may be NULL */
    struct stream_wait *wait;
    bool is_reported;

    struct link link; /* among those that are not done */
    struct link started_link;
    struct stream_operation *next_reached;
};

int stream_operation_create(enum stream_operation_kind kind, const struct envelope *envelope,
                            struct stream_operation **operation);

/* Puts it on the stream, and gives up the lock. After an error the operation is gone. */
int stream_operation_enqueue(struct stream_operation *operation);

/* Takes a send or receive back, unless it has been matched. It is done some time later either way. */
int stream_operation_cancel(struct stream_operation *operation);

/* For one that is done, and whose end no call returns: fills the status, which may be NULL, and raises the
 * error. */
void stream_operation_report(struct stream_operation *operation, MPI_Status *status);

/* It is done, or was never enqueued, and the stream has no more use for its buffers. */
void stream_operation_destroy(struct stream_operation *operation);

/* Waits for the operations on one communicator, or if that is NULL, on those of a session, where NULL stands
 * for the world model. A receive that no stream waits for need only have started, as it may never be matched.
 */
int stream_operations_await(const struct comm *comm, const struct session *session);
