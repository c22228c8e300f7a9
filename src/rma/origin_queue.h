/* The origin's side of operations that travel as messages: one queue for each target.
 *
 * A queue sends its operations in order, as slices. Each slice carries a mark, which counts all that was sent
 * so far, and a reply repeats the mark of the slice that it answers. That one number shows what is complete
 * at the target, and limits what is in flight in either direction. A long put or get of contiguous target
 * memory is a transfer instead: one matched message, straight between the origin's buffer and the window.
 *
 * A direct window has no queues, and the functions that complete operations do nothing on it.
 */
#pragma once

#include "engine/message.h"
#include "rma/slice.h"
#include "rma/window.h"

/* The body of RMA_PACKET_LONG_PUT and RMA_PACKET_LONG_GET is a struct run. The data's tag is the packet's
 * type. */
static inline struct envelope transfer_envelope(const struct win *win, int rank, enum rma_packet type)
{
    return (struct envelope){win->comm, LANE_INTERNAL, rank, type};
}

enum reply_outcome {
    REPLY_DONE,
    REPLY_REFUSED, /* the operation reached outside the window */
    REPLY_GPU_FAILED,
    REPLY_OUT_OF_MEMORY,
};

/* The body of RMA_PACKET_REPLY. */
struct slice_reply {
    uint64_t mark;
    uint32_t bytes; /* that the slice fetched */
    uint32_t outcome;
    char data[]; /* those bytes; after a failure, the text of its reason instead */
};

int origin_queues_create(struct win *win);
void origin_queues_destroy(struct win *win);

/* Does a long put or get by single copy, without the target's help, if it can. */
bool origin_try_single_copy(struct win *win, int rank, const struct operation *operation);

/* Waits only if the queue has many operations yet to send. `request` may be NULL. */
int origin_queue_issue(struct win *win, int rank, const struct operation *operation,
                       struct request **request);

void origin_queue_handle_reply(struct win *win, int rank, const struct slice_reply *reply, int64_t length);

/* Waits until the operations issued so far are complete at the origin. Whatever is sent to the rank
 * afterwards finds them complete there. */
int origin_queue_drain(struct win *win, int rank);

/* Waits until they are complete at the target, and leaves what went wrong there for a flush to report. */
int origin_queue_settle(struct win *win, int rank);

typedef int origin_queue_follow_up(struct win *win, int rank);

/* Waits until they are complete at the target, for the ranks from `first` to before `end` at once. It runs
 * `then`, if not NULL, on each rank once it is drained, so that a packet costs no further round trip. */
int origin_queues_flush(struct win *win, int first, int end, origin_queue_follow_up *then);
