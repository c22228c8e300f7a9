/* Active-target synchronisation: fence, and post, start, complete and wait. */
#include <stdlib.h>

#include "coll/algorithms/internal.h"
#include "object/group_operations.h"
#include "rma/gpu_target.h"
#include "rma/origin_queue.h"
#include "rma/rdma.h"
#include "rma/rma.h"

/* An operation may be sent as soon as its access epoch is open, since the barrier or the post has shown that
 * the target is exposed. Targets therefore never delay an operation. */
int window_fence(int assertions, struct win *win)
{
    int allowed = MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
    int error = window_check_assertions(assertions, allowed);
    if (!error && win->epoch != EPOCH_FENCE)
        error = window_check_no_epoch(win);
    if (!error)
        error = window_check_not_exposed(win);
    if (error)
        return error;
    error = window_await_gpus(win);
    error = first_error(error, rdma_complete(win, 0, win->size, COMPLETE_AT_TARGET));
    error = first_error(error, origin_queues_flush(win, 0, win->size, NULL));
    window_order_memory(win);
    error = first_error(error, internal_barrier(win->comm));
    win->epoch = assertions & MPI_MODE_NOSUCCEED ? EPOCH_NONE : EPOCH_AFTER_FENCE;
    error = first_error(error, gpu_failure_report(&win->failure, win->rank));
    window_poll(win);
    return error;
}

static void clear_group(struct epoch_group *members)
{
    free(members->ranks);
    *members = (struct epoch_group){0};
}

static int translate_group(const struct win *win, const struct group *group, struct epoch_group *members)
{
    *members = (struct epoch_group){malloc((group->size + 1) * sizeof(int)), group->size};
    if (!members->ranks)
        return fail_no_memory("the ranks of an epoch");
    for (int index = 0; index < group->size; index++)
        members->ranks[index] = index;
    int error = group_translate(group, group->size, members->ranks, win->comm->group, members->ranks);
    for (int index = 0; index < group->size && !error; index++)
        if (members->ranks[index] == MPI_UNDEFINED)
            error = fail(MPI_ERR_GROUP, "rank %d of the group is not a process of the window", index);
    if (error)
        clear_group(members);
    return error;
}

int window_post(const struct group *group, int assertions, struct win *win)
{
    int error = window_check_assertions(assertions, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT);
    if (!error)
        error = window_check_not_exposed(win);
    if (!error)
        error = translate_group(win, group, &win->exposed);
    if (error)
        return error;
    error = window_await_gpus(win);
    for (int index = 0; index < win->exposed.count && !(assertions & MPI_MODE_NOCHECK); index++)
        error =
            first_error(error, window_send_packet(win, win->exposed.ranks[index], RMA_PACKET_POST, NULL, 0));
    window_poll(win);
    return error;
}

static bool has_posted(const struct win *win, int rank, uint64_t times)
{
    return win->targets[rank].posts >= (int)times;
}

int window_start(const struct group *group, int assertions, struct win *win)
{
    int error = window_check_assertions(assertions, MPI_MODE_NOCHECK);
    if (!error)
        error = window_check_no_epoch(win);
    if (!error)
        error = translate_group(win, group, &win->accessed);
    if (error)
        return error;
    win->epoch = EPOCH_START;
    int posts = assertions & MPI_MODE_NOCHECK ? 0 : 1;
    for (int index = 0; index < win->accessed.count; index++) {
        int rank = win->accessed.ranks[index];
        error = first_error(error, window_await(win, rank, has_posted, posts, "for a target's MPI_Win_post"));
        win->targets[rank].posts -= posts;
        win->targets[rank].is_open = true;
    }
    window_poll(win);
    return error;
}

/* The packet follows the operations, so a reply is needed only from a target at which one may fail. The call
 * waits until the packet is sent, or the target would wait while this process computes. */
static int complete_at(struct win *win, int rank)
{
    bool may_fail = win->flavor == MPI_WIN_FLAVOR_DYNAMIC || win->targets[rank].is_on_gpu;
    int error = may_fail ? origin_queues_flush(win, rank, rank + 1, NULL) : origin_queue_drain(win, rank);
    win->targets[rank].is_open = false;
    error = first_error(error, window_send_packet(win, rank, RMA_PACKET_COMPLETE, NULL, 0));
    return first_error(error, window_await_departure(win, rank));
}

int window_complete(struct win *win)
{
    if (win->epoch != EPOCH_START)
        return window_explain_epoch(win, "an epoch opened by MPI_Win_start");
    int error = rdma_complete(win, 0, win->size, COMPLETE_AT_TARGET);
    window_order_memory(win);
    for (int index = 0; index < win->accessed.count; index++)
        error = first_error(error, complete_at(win, win->accessed.ranks[index]));
    clear_group(&win->accessed);
    win->epoch = EPOCH_NONE;
    window_poll(win);
    return error;
}

static bool has_completed(const struct win *win, int rank, uint64_t times)
{
    return win->targets[rank].completions >= (int)times;
}

static int check_exposed(const struct win *win)
{
    return win->exposed.ranks ? MPI_SUCCESS : fail(MPI_ERR_RMA_SYNC, "no epoch was opened by MPI_Win_post");
}

int window_wait(struct win *win)
{
    int error = check_exposed(win);
    if (error)
        return error;
    for (int index = 0; index < win->exposed.count; index++) {
        int rank = win->exposed.ranks[index];
        error =
            first_error(error, window_await(win, rank, has_completed, 1, "for an origin's MPI_Win_complete"));
        win->targets[rank].completions--;
    }
    clear_group(&win->exposed);
    error = first_error(error, gpu_failure_report(&win->failure, win->rank));
    window_poll(win);
    return error;
}

static bool would_wait(const struct win *win)
{
    for (int index = 0; index < win->exposed.count; index++) {
        int rank = win->exposed.ranks[index];
        if (!has_completed(win, rank, 1) && window_check_alive(win, rank) == MPI_SUCCESS)
            return true;
    }
    return false;
}

int window_test(struct win *win, int *flag)
{
    int error = check_exposed(win);
    if (error)
        return error;
    if (would_wait(win))
        engine_test();
    *flag = !would_wait(win);
    return *flag ? window_wait(win) : MPI_SUCCESS;
}
