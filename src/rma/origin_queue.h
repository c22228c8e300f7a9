/* The origin's side of operations that travel as messages: one outbox to each rank of the window.
 *
 * An outbox sends its operations in order, as slices. It counts what it has sent, and a reply repeats the
 * count of the slice that it answers. That one number tells what is complete at the target, and limits what
 * is under way in either direction. A long put or get of contiguous target memory is a transfer instead: one
 * matched message, straight between the origin's buffer and the window.
 *
 * In a direct window, which has no outboxes, the functions that complete operations do nothing.
 */
#pragma once

#include "engine/message.h"
#include "rma/slice.h"
#include "rma/window.h"

/* The body of NOTICE_LONG_PUT and NOTICE_LONG_GET is a struct run. The data's tag is the notice. */
static inline struct envelope transfer_envelope(const struct win *win, int rank, enum notice notice)
{
    return (struct envelope){win->comm, LANE_SERVICE, rank, notice};
}

/* The body of NOTICE_REPLY. */
struct slice_reply {
    uint64_t mark;
    uint32_t bytes;      /* that the slice fetched; they follow, unless it was refused */
    uint32_t is_refused; /* it reached outside the window */
    char data[];
};

int outboxes_create(struct win *win);
void outboxes_destroy(struct win *win);

/* Waits only if the outbox has many operations yet to send. `request` may be NULL. */
int outbox_issue(struct win *win, int rank, const struct operation *operation, struct request **request);

void outbox_take_reply(struct win *win, int rank, const struct slice_reply *reply, int64_t length);

/* Waits until the operations issued so far are complete at the origin. Whatever is sent to the rank
 * afterwards finds them complete there. */
int outbox_drain(struct win *win, int rank);

typedef int outbox_follow_up(struct win *win, int rank);

/* Waits until they are complete at the target, for the ranks from `first` to before `end` at once. It runs
 * `then`, if not NULL, on each rank once it is drained, so that a notice costs no further round trip. */
int outboxes_flush(struct win *win, int first, int end, outbox_follow_up *then);
