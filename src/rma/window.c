#include "rma/window.h"

#include <stdlib.h>

#include "base/assert.h"
#include "coll/algorithms/internal.h"
#include "engine/message.h"
#include "engine/revocation.h"
#include "engine/send_queue.h"
#include "rma/target_handlers.h"

/* A poll costs several operations on a direct window, and a yield hundreds. */
enum { DIRECT_CALLS_PER_POLL = 256 };

struct win *recent_window;
const struct request_class window_request_class = {.noun = "a one-sided operation"};

struct window_wait {
    struct wait wait;
    window_condition *holds;
    int rank;
    uint64_t value;
};

int window_send_packet(struct win *win, int rank, enum rma_packet type, const void *body, int64_t length)
{
    if (rank == win->rank) {
        target_handle_packet(win, rank, type, body, length);
        return MPI_SUCCESS;
    }
    struct peer *peer;
    int error = comm_peer(win->comm, rank, &peer);
    if (error)
        return error;
    struct header header = packet_header(PACKET_WINDOW, win->comm, rank);
    header.window.type = type;
    return packet_send(peer, &header, body, length);
}

int window_exchange(struct win *win, void *all, int64_t bytes, int error)
{
    ASSERT(bytes <= EXCHANGE_LIMIT);
    int64_t own[EXCHANGE_LIMIT / sizeof(int64_t)];
    memcpy(own, (char *)all + win->rank * bytes, bytes);
    own[0] = error != MPI_SUCCESS;
    error = first_error(error, internal_allgather(win->comm, own, all, bytes));
    for (int rank = 0; rank < win->size && !error; rank++)
        if (*(const int64_t *)((char *)all + rank * bytes))
            error = fail(MPI_ERR_NO_MEM, "rank %d could not get the memory for the window", rank);
    return error;
}

void window_check_reply(const struct win *win, int rank, int error)
{
    char explanation[MPI_MAX_ERROR_STRING];
    if (error && !window_check_alive(win, rank))
        error_fatal("cannot answer rank %d of a window: %s", rank,
                    error_explanation(error, explanation) ? explanation : "the cause is unknown");
}

int window_check_alive(const struct win *win, int rank)
{
    int error = window_loss_of(win, rank);
    return error ? fail(error, "rank %d of the window can no longer be reached", rank)
                 : comm_check_lane(win->comm, LANE_INTERNAL);
}

static bool is_over(const struct wait *wait)
{
    const struct window_wait *own = CONTAINER_OF(wait, struct window_wait, wait);
    const struct win *win = wait->subject;
    return own->holds(win, own->rank, own->value) || window_loss_of(win, own->rank) ||
           comm_lane_is_closed(win->comm, LANE_INTERNAL);
}

/* A wait with a deadline has no envelope, since it is no part of a deadlock. */
static int await(struct win *win, int rank, window_condition *holds, uint64_t value, int64_t deadline,
                 const char *purpose)
{
    struct envelope envelope = {.comm = win->comm, .lane = LANE_INTERNAL, .rank = rank};
    struct window_wait wait = {{.is_over = is_over,
                                .subject = win,
                                .deadline = deadline,
                                .comm = win->comm,
                                .envelope = deadline ? NULL : &envelope,
                                .purpose = purpose},
                               holds,
                               rank,
                               value};
    engine_wait(&wait.wait);
    window_note_poll(win);
    return holds(win, rank, value) ? MPI_SUCCESS : window_check_alive(win, rank);
}

int window_await(struct win *win, int rank, window_condition *holds, uint64_t value, const char *purpose)
{
    return holds(win, rank, value) ? MPI_SUCCESS : await(win, rank, holds, value, 0, purpose);
}

int window_await_until(struct win *win, int rank, window_condition *holds, int64_t deadline,
                       const char *purpose)
{
    return await(win, rank, holds, deadline, deadline, purpose);
}

static bool has_sent_all(const struct win *win, int rank, uint64_t unused)
{
    (void)unused;
    const struct peer *peer = window_peer(win, rank);
    return !peer || !peer_is_sending(peer);
}

int window_await_departure(struct win *win, int rank)
{
    return window_await(win, rank, has_sent_all, 0, "for one-sided operations to leave");
}

void window_poll_now(struct win *win)
{
    win->calls_until_poll = win->is_direct ? DIRECT_CALLS_PER_POLL : 1;
    if (win->is_direct)
        recent_window = win;
    engine_test();
}

int window_explain_rank(const struct win *win, int rank, const char *name)
{
    return fail(MPI_ERR_RANK, "%s is %d, but the ranks of the window are 0 to %d", name, rank, win->size - 1);
}

int window_explain_epoch(const struct win *win, const char *wanted)
{
    static const char *const states[] = {
        [EPOCH_NONE] = "has no access epoch on the window",
        [EPOCH_AFTER_FENCE] = "last called MPI_Win_fence on the window",
        [EPOCH_FENCE] = "has operations on the window that await MPI_Win_fence",
        [EPOCH_START] = "called MPI_Win_start and not yet MPI_Win_complete",
        [EPOCH_LOCK] = "called MPI_Win_lock and not yet MPI_Win_unlock",
        [EPOCH_LOCK_ALL] = "called MPI_Win_lock_all and not yet MPI_Win_unlock_all",
    };
    return fail(MPI_ERR_RMA_SYNC, "the call needs %s, but this process %s", wanted, states[win->epoch]);
}

int window_check_not_exposed(const struct win *win)
{
    if (!win->exposed.ranks)
        return MPI_SUCCESS;
    return fail(MPI_ERR_RMA_SYNC, "this process called MPI_Win_post and not yet MPI_Win_wait");
}

int window_check_assertions(int assertions, int allowed)
{
    if (!(assertions & ~allowed))
        return MPI_SUCCESS;
    return fail(MPI_ERR_ASSERT, "assert is %d, which has bits that are no assertion of this call",
                assertions);
}

bool window_is_gpu_error(const struct win *win, int rank, int error)
{
    return (error == MPI_ERR_OTHER || error == MPI_ERR_NO_MEM) &&
           window_check_alive(win, rank) == MPI_SUCCESS;
}

void gpu_failure_keep(struct gpu_failure *failure, int error)
{
    char text[MPI_MAX_ERROR_STRING];
    if (error && !failure->error)
        *failure = (struct gpu_failure){error, error_is_secondary(error), strdup(error_reason(error, text))};
}

int gpu_failure_explain(const struct gpu_failure *failure, int rank)
{
    if (!failure->error)
        return MPI_SUCCESS;
    return fail(failure->error, "an operation on rank %d of the window failed: %s", rank,
                failure->reason ? failure->reason : "memory ran out");
}

void gpu_failure_clear(struct gpu_failure *failure)
{
    free(failure->reason);
    *failure = (struct gpu_failure){0};
}

bool window_exposes(const struct win *win, int64_t offset, int64_t length)
{
    if (length < 0)
        return false;
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return regions_cover(&win->attached, offset, length);
    return offset >= 0 && offset <= window_self(win)->size - length;
}
