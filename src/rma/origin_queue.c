#include "rma/origin_queue.h"

#include <stdlib.h>

enum {
    CREDIT = 512 * KIB,   /* the bytes of slices and replies that may be in flight */
    SLICE_OVERHEAD = 128, /* about what queueing a slice takes, beyond its bytes */
    UNSENT_LIMIT = 256,
    TRANSFER_LIMIT = 16,
    LONG_BYTES = 32 * KIB,
};

/* An operation that is not complete at the origin. */
struct pending {
    struct link link;
    struct operation operation;
    uint64_t number;
    int64_t sent;
    int64_t received;
    struct request *transfer;
    struct request *request; /* the program's */
    struct staging operand_staging;
    struct staging result_staging;
    char compare[COMPARED_LIMIT];
};

struct origin_queue {
    struct list pending; /* by number */
    struct link *unsent; /* the first that is not sent in full; none after it is */
    uint64_t issued;
    int unsent_count;
    int transfers;

    /* In units of credit: all that was sent, the last mark that asked for a reply, and the last reply's. */
    uint64_t spent;
    uint64_t asked;
    uint64_t acknowledged;

    /* A program that has flushed after a single slice will likely do so again, so the next one asks for its
     * reply at once, which saves the flush a packet. */
    int slices_since_flush; /* counts up to 2 */
    bool expects_flush;

    int failure;                    /* fails all later operations */
    struct gpu_failure gpu_failure; /* at either end */
    bool was_refused;
    bool is_busy;
    struct link busy;
};

struct origin_queues {
    struct task task; /* runs while any queue is busy */
    struct list busy;
    struct win *win;
    struct origin_queue to[];
};

static union slice_space space;

static struct origin_queue *queue_to(const struct win *win, int rank)
{
    return &win->origin_queues->to[rank];
}

static struct pending *pending_at(struct link *link)
{
    return (struct pending *)link;
}

static void for_layouts(struct operation *operation, void (*apply)(struct datatype *))
{
    struct datatype *layouts[] = {operation->target.layout, operation->operand.layout,
                                  operation->result.layout};
    for (size_t index = 0; index < LENGTH_OF(layouts); index++)
        if (layouts[index])
            apply(layouts[index]);
}

static int explain(const struct win *win, int rank)
{
    const struct origin_queue *queue = queue_to(win, rank);
    if (queue->failure)
        return fail(queue->failure, "operations on rank %d of the window failed: it cannot be reached", rank);
    if (queue->was_refused)
        return fail(MPI_ERR_RMA_RANGE,
                    "an operation on rank %d reached outside the memory that it has attached", rank);
    return gpu_failure_explain(&queue->gpu_failure, rank);
}

static void finish(struct win *win, int rank, struct pending *pending)
{
    list_remove(&queue_to(win, rank)->pending, &pending->link);
    if (pending->request)
        request_complete(pending->request, explain(win, rank));
    for_layouts(&pending->operation, datatype_release);
    request_abandon(pending->transfer);
    staging_clear(&pending->operand_staging);
    staging_clear(&pending->result_staging);
    free(pending);
}

/* Lack of memory is fatal, since a live target would see the epoch end and never learn that operations are
 * missing. */
static void fail_queue(struct win *win, int rank, int error)
{
    if (error == MPI_ERR_NO_MEM)
        error_fatal("out of memory for operations on rank %d of a window", rank);
    struct origin_queue *queue = queue_to(win, rank);
    queue->failure = error;
    queue->unsent = NULL;
    queue->unsent_count = 0;
    queue->transfers = 0;
    while (queue->pending.first)
        finish(win, rank, pending_at(queue->pending.first));
}

static int send_slice(struct win *win, int rank, struct slice *slice)
{
    struct origin_queue *queue = queue_to(win, rank);
    int64_t length = slice_length(slice);
    queue->spent += SLICE_OVERHEAD + length + (slice->flags & SLICE_FETCHES ? slice->bytes : 0);
    if ((slice->flags & SLICE_FETCHES) || queue->expects_flush || queue->spent - queue->asked >= CREDIT / 4)
        slice->flags |= SLICE_WANTS_REPLY;
    queue->expects_flush = false;
    queue->slices_since_flush += slice->bytes > 0 && queue->slices_since_flush < 2;
    if (slice->flags & SLICE_WANTS_REPLY)
        queue->asked = queue->spent;
    slice->mark = queue->spent;
    return window_send_packet(win, rank, RMA_PACKET_SLICE, slice, length);
}

static bool is_long(const struct operation *operation)
{
    return !operation->basic && !operation->target.layout && operation->target.bytes >= LONG_BYTES;
}

static int start_transfer(struct win *win, int rank, struct pending *pending)
{
    const struct operation *operation = &pending->operation;
    enum rma_packet type = operation->op == OP_REPLACE ? RMA_PACKET_LONG_PUT : RMA_PACKET_LONG_GET;
    struct envelope envelope = transfer_envelope(win, rank, type);
    struct run run = {(intptr_t)operation->target.address, operation->target.bytes};
    int error = window_send_packet(win, rank, type, &run, sizeof run);
    if (error)
        return error;
    pending->sent = run.length;
    queue_to(win, rank)->transfers++;
    if (type == RMA_PACKET_LONG_GET)
        return receive_start(&envelope, &operation->result, &pending->transfer);
    error = send_start(&envelope, &operation->operand, &pending->transfer);
    if (!operation->operand.kind || !window_is_gpu_error(win, rank, error))
        return error;
    /* The target's receive must not be left for the next transfer. */
    gpu_failure_keep(&queue_to(win, rank)->gpu_failure, error);
    return send_start(&envelope, &(struct payload){0}, &pending->transfer);
}

/* An operation whose operand cannot be read ends with what was sent of it. */
static int send_next_slice(struct win *win, int rank, struct pending *pending)
{
    int error = slice_cut(&pending->operation, pending->sent, &pending->operand_staging, &space);
    if (unlikely(error)) {
        gpu_failure_keep(&queue_to(win, rank)->gpu_failure, error);
        pending->operation.target.bytes = pending->sent;
        return MPI_SUCCESS;
    }
    error = send_slice(win, rank, &space.slice);
    pending->sent += space.slice.bytes;
    return error;
}

static int send_next(struct win *win, int rank)
{
    struct origin_queue *queue = queue_to(win, rank);
    struct pending *pending = pending_at(queue->unsent);
    const struct operation *operation = &pending->operation;
    int error = is_long(operation) ? start_transfer(win, rank, pending) : send_next_slice(win, rank, pending);
    if (error || pending->sent < operation->target.bytes)
        return error;
    queue->unsent = pending->link.next;
    queue->unsent_count--;
    staging_clear(&pending->operand_staging);
    if (!is_long(operation) && (operation->result.bytes == 0 || pending->received == pending->sent))
        finish(win, rank, pending);
    return MPI_SUCCESS;
}

static bool can_send(const struct origin_queue *queue)
{
    return queue->unsent && queue->spent - queue->acknowledged < CREDIT && queue->transfers < TRANSFER_LIMIT;
}

static int reap_transfers(struct win *win, int rank, bool *has_moved)
{
    struct origin_queue *queue = queue_to(win, rank);
    struct link *link = queue->pending.first;
    for (int remaining = queue->transfers; remaining > 0;) {
        struct pending *pending = pending_at(link);
        link = link->next;
        if (!is_long(&pending->operation))
            continue;
        remaining--;
        if (!request_is_complete(pending->transfer))
            continue;
        int error = pending->transfer ? request_report(pending->transfer, NULL) : MPI_SUCCESS;
        if (error && !window_is_gpu_error(win, rank, error))
            return error;
        gpu_failure_keep(&queue->gpu_failure, error);
        /* A put's data is sent but may not have arrived, so the next flush must ask for a reply. After a
         * failure, that brings the target's account of it. */
        if ((pending->operation.op == OP_REPLACE || error) && queue->spent == queue->asked)
            queue->spent++;
        queue->transfers--;
        finish(win, rank, pending);
        *has_moved = true;
    }
    return MPI_SUCCESS;
}

static bool advance(struct win *win, int rank)
{
    bool has_moved = false;
    int error = window_check_alive(win, rank);
    if (!error)
        error = reap_transfers(win, rank, &has_moved);
    while (!error && can_send(queue_to(win, rank))) {
        error = send_next(win, rank);
        has_moved = true;
    }
    if (error)
        fail_queue(win, rank, error);
    return has_moved || error;
}

static bool step(struct task *task)
{
    struct origin_queues *queues = CONTAINER_OF(task, struct origin_queues, task);
    bool has_moved = false;
    for (struct link *link = queues->busy.first; link;) {
        struct origin_queue *queue = CONTAINER_OF(link, struct origin_queue, busy);
        link = link->next;
        has_moved |= advance(queues->win, (int)(queue - queues->to));
        queue->is_busy = queue->pending.first != NULL;
        if (!queue->is_busy)
            list_remove(&queues->busy, &queue->busy);
    }
    if (!queues->busy.first)
        task_stop(task);
    return has_moved;
}

static void keep_advancing(struct origin_queues *queues, struct origin_queue *queue)
{
    if (queue->is_busy || !queue->pending.first)
        return;
    if (!queues->busy.first)
        task_start(&queues->task);
    list_append(&queues->busy, &queue->busy);
    queue->is_busy = true;
}

int origin_queues_create(struct win *win)
{
    win->origin_queues = calloc(1, sizeof *win->origin_queues + win->size * sizeof(struct origin_queue));
    if (!win->origin_queues)
        return fail_no_memory("a window");
    win->origin_queues->task.step = step;
    win->origin_queues->win = win;
    return MPI_SUCCESS;
}

void origin_queues_destroy(struct win *win)
{
    if (win->origin_queues && win->origin_queues->busy.first)
        task_stop(&win->origin_queues->task);
    for (int rank = 0; win->origin_queues && rank < win->size; rank++)
        gpu_failure_clear(&queue_to(win, rank)->gpu_failure);
    free(win->origin_queues);
}

/* It cannot serve a dynamic window, since only the target knows what is attached. */
bool origin_try_single_copy(struct win *win, int rank, const struct operation *operation)
{
    bool is_put = operation->op == OP_REPLACE;
    const struct payload *local = is_put ? &operation->operand : &operation->result;
    struct peer *peer;
    if (!is_long(operation) || local->layout || win->targets[rank].is_on_gpu ||
        win->flavor == MPI_WIN_FLAVOR_DYNAMIC || comm_peer(win->comm, rank, &peer) != MPI_SUCCESS)
        return false;
    const struct remote_access *access = peer->transport->remote_access;
    if (!access || access->register_memory || access->reach(peer) != REACH_NOW)
        return false;
    struct remote_operation copy = {.local = local->address,
                                    .remote =
                                        win->targets[rank].address + (uintptr_t)operation->target.address,
                                    .bytes = operation->target.bytes};
    win->has_unfenced_stores = true;
    return (is_put ? access->put : access->get)(peer, &copy) == ACCESS_DONE;
}

static bool has_room(const struct win *win, int rank, uint64_t limit)
{
    return queue_to(win, rank)->unsent_count < (int)limit;
}

/* Such an operation is complete at the origin once its slice is sent, so the queue need not keep it. */
static bool can_send_at_once(const struct win *win, int rank, const struct operation *operation)
{
    const struct origin_queue *queue = queue_to(win, rank);
    return !queue->unsent && queue->spent - queue->acknowledged < CREDIT && !queue->failure &&
           !win->comm->closed_lanes && operation->result.bytes == 0 && !operation->target.layout &&
           !operation->operand.kind && operation->target.bytes <= SLICE_BYTES;
}

static void send_whole(struct win *win, int rank, const struct operation *operation)
{
    int error = slice_cut(operation, operation->start, &(struct staging){0}, &space);
    if (!error)
        error = send_slice(win, rank, &space.slice);
    if (error)
        fail_queue(win, rank, error);
}

int origin_queue_issue(struct win *win, int rank, const struct operation *operation, struct request **request)
{
    struct origin_queue *queue = queue_to(win, rank);
    if (!request && can_send_at_once(win, rank, operation)) {
        send_whole(win, rank, operation);
        return MPI_SUCCESS;
    }
    if (origin_try_single_copy(win, rank, operation))
        return MPI_SUCCESS;
    int error = window_await(win, rank, has_room, UNSENT_LIMIT, "for a target to take earlier operations");
    if (error || queue->failure)
        return error ? error : explain(win, rank);
    struct pending *pending = malloc(sizeof *pending);
    if (!pending)
        return fail_no_memory("a one-sided operation");
    *pending = (struct pending){.operation = *operation,
                                .number = ++queue->issued,
                                .sent = operation->start,
                                .received = operation->start};
    if (operation->compare)
        pending->operation.compare = memcpy(pending->compare, operation->compare, operation->target.bytes);
    if (request) {
        error = request_create(&window_request_class, win->comm, NULL, &pending->request);
        if (error) {
            free(pending);
            return error;
        }
        *request = pending->request;
    }
    for_layouts(&pending->operation, datatype_retain);
    list_append(&queue->pending, &pending->link);
    if (queue->unsent_count++ == 0)
        queue->unsent = &pending->link;
    advance(win, rank);
    keep_advancing(win->origin_queues, queue);
    return MPI_SUCCESS;
}

/* The target's reason replaces what a failed transfer said of it. */
static COLD void keep_reason(struct origin_queue *queue, const struct slice_reply *reply, int64_t length)
{
    int error = reply->outcome == REPLY_OUT_OF_MEMORY ? MPI_ERR_NO_MEM : MPI_ERR_OTHER;
    if (queue->gpu_failure.is_secondary)
        gpu_failure_clear(&queue->gpu_failure);
    gpu_failure_keep(&queue->gpu_failure, fail(error, "at the target, %.*s", (int)length, reply->data));
}

void origin_queue_handle_reply(struct win *win, int rank, const struct slice_reply *reply, int64_t length)
{
    struct origin_queue *queue = queue_to(win, rank);
    if (reply->mark > queue->acknowledged)
        queue->acknowledged = reply->mark;
    length -= (int64_t)sizeof *reply;
    queue->was_refused |= reply->outcome == REPLY_REFUSED;
    if (unlikely(reply->outcome > REPLY_REFUSED))
        keep_reason(queue, reply, length);

    /* Slices are answered in order, and only transfers can be ahead of the oldest operation that fetches. */
    struct pending *pending = pending_at(queue->pending.first);
    while (pending && is_long(&pending->operation))
        pending = pending_at(pending->link.next);
    if (reply->bytes == 0 || !pending || pending->operation.result.bytes == 0 ||
        reply->bytes > pending->sent - pending->received)
        return;
    const struct payload *result = &pending->operation.result;
    int error = reply->outcome == REPLY_DONE
                    ? staged_write(&pending->result_staging, result, pending->received, reply->data,
                                   minimum(reply->bytes, length))
                    : staged_flush(&pending->result_staging, result);
    if (unlikely(error))
        gpu_failure_keep(&queue->gpu_failure, error);
    pending->received += reply->bytes;
    if (pending->received == pending->operation.target.bytes)
        finish(win, rank, pending);
}

static bool is_drained(const struct win *win, int rank, uint64_t issued)
{
    struct link *first = queue_to(win, rank)->pending.first;
    return !first || pending_at(first)->number > issued;
}

static int drain(struct win *win, int rank)
{
    struct origin_queue *queue = queue_to(win, rank);
    int error = window_await(win, rank, is_drained, queue->issued, "for one-sided operations to complete");
    if (error)
        fail_queue(win, rank, error);
    return queue->failure ? explain(win, rank) : MPI_SUCCESS;
}

int origin_queue_drain(struct win *win, int rank)
{
    if (!win->origin_queues)
        return MPI_SUCCESS;
    int error = drain(win, rank);
    return error ? error : gpu_failure_report(&queue_to(win, rank)->gpu_failure, rank);
}

/* Makes sure that a reply will cover all that was sent. */
static void request_ack(struct win *win, int rank)
{
    struct origin_queue *queue = queue_to(win, rank);
    if (queue->asked == queue->spent || queue->failure)
        return;
    int error = send_slice(win, rank, &(struct slice){.op = OP_NO_OP, .flags = SLICE_WANTS_REPLY});
    if (error)
        fail_queue(win, rank, error);
}

static bool is_acknowledged(const struct win *win, int rank, uint64_t mark)
{
    const struct origin_queue *queue = queue_to(win, rank);
    return queue->acknowledged >= mark || queue->failure;
}

static int await_reply(struct win *win, int rank)
{
    return window_await(win, rank, is_acknowledged, queue_to(win, rank)->asked,
                        "for a target to confirm operations");
}

int origin_queue_settle(struct win *win, int rank)
{
    int error = drain(win, rank);
    if (error)
        return error;
    request_ack(win, rank);
    return await_reply(win, rank);
}

static int await_ack(struct win *win, int rank)
{
    struct origin_queue *queue = queue_to(win, rank);
    int error = await_reply(win, rank);
    if (!error)
        error = explain(win, rank);
    queue->was_refused = false;
    if (queue->slices_since_flush > 0)
        queue->expects_flush = queue->slices_since_flush == 1;
    queue->slices_since_flush = 0;
    if (unlikely(queue->gpu_failure.error))
        gpu_failure_clear(&queue->gpu_failure);
    return error;
}

/* All replies are requested before any is awaited, so that the round trips overlap. A rank is asked again
 * only if more was sent to it meanwhile. await_ack reports a failure to drain. */
int origin_queues_flush(struct win *win, int first, int end, origin_queue_follow_up *then)
{
    int error = MPI_SUCCESS;
    if (!win->origin_queues) {
        for (int rank = first; then && rank < end; rank++)
            error = first_error(error, then(win, rank));
        return error;
    }
    for (int rank = first; rank < end; rank++)
        request_ack(win, rank);
    for (int rank = first; rank < end; rank++) {
        if (drain(win, rank) == MPI_SUCCESS)
            request_ack(win, rank);
        if (then)
            error = first_error(error, then(win, rank));
    }
    for (int rank = first; rank < end; rank++)
        error = first_error(error, await_ack(win, rank));
    return error;
}
