#include "rma/rdma_queue.h"

#include <stdlib.h>

#include "base/settings.h"
#include "engine/peer.h"
#include "node/node.h"
#include "os/clock.h"

enum { QUEUE_LIMIT = 64, SPARE_COUNT = 8, SPARE_DATA_BYTES = 64 };

/* Short operations that have ended, for the next ones. */
static struct rdma_operation *spares[SPARE_COUNT];
static int spare_count;

static bool has_keys(const struct rdma_queue *queue)
{
    const struct rank_keys *keys = keys_of(queue->win, queue->rank);
    return keys->control_length > 0 || keys->memory_length > 0;
}

static bool is_connected_or_late(const struct wait *wait)
{
    const struct rdma_queue *queue = wait->subject;
    return queue->peer->error || queue->access->reach(queue->peer) != REACH_PERHAPS_LATER ||
           clock_now() >= wait->deadline;
}

/* Shared memory could serve the first access to a rank of this host before the cards have met, and leave a
 * later one in need of its CPU. A card that does not reach its own host may say nothing, hence the limit. */
static void connect_within_host(struct rdma_queue *queue)
{
    static bool has_been_late;
    struct wait wait = {.is_over = is_connected_or_late,
                        .subject = queue,
                        .deadline = clock_now() + settings.link_timeout * SECOND,
                        .comm = queue->win->comm,
                        .purpose = "for the network card to reach a rank of this host"};
    if (!has_been_late)
        engine_wait(&wait);
    has_been_late |= clock_now() >= wait.deadline;
}

struct rdma_queue *rdma_queue_create(struct win *win, int rank)
{
    struct process process = group_process(win->comm->group, rank);
    struct peer *peer = peer_of(process);
    struct rdma_queue *queue = peer ? malloc(sizeof *queue) : NULL;
    if (!queue)
        return NULL;
    *queue = (struct rdma_queue){.win = win,
                                 .rank = rank,
                                 .peer = peer,
                                 .access = win->rdma->access,
                                 .is_on_this_host = node_is_local(process)};
    list_append(&win->rdma->queues, &queue->link);
    win->targets[rank].rdma_queue = queue;
    if (rank == win->rank || (queue->is_on_this_host && window_is_in_passive_epoch(win) && has_keys(queue)))
        connect_within_host(queue);
    return queue;
}

bool rdma_try_to_reach(struct rdma_queue *queue)
{
    const struct rank_keys *keys = keys_of(queue->win, queue->rank);
    if (!has_keys(queue) || queue->peer->error || queue->access->reach(queue->peer) != REACH_NOW)
        return false;
    if (keys->control_length > 0)
        queue->control_key = queue->access->open_key(queue->peer, keys->bytes, keys->control_length);
    queue->has_atomics = queue->control_key && queue->access->has_atomics(queue->peer);
    queue->is_reached = true;
    return true;
}

/* The end of an operation */

static int explain(const struct rdma_queue *queue)
{
    if (likely(!queue->failure))
        return MPI_SUCCESS;
    return fail(queue->failure, "operations on rank %d of the window failed: %s", queue->rank,
                queue->peer->error ? "it cannot be reached" : "the network card could not access its memory");
}

static struct rdma_operation *operation_at(struct link *link)
{
    return (struct rdma_operation *)link;
}

void rdma_operation_destroy(struct rdma_operation *operation)
{
    if (operation->region)
        remote_region_release(operation->region);
    if (operation->result.layout)
        datatype_release(operation->result.layout);
    if (spare_count < SPARE_COUNT && operation->is_short)
        spares[spare_count++] = operation;
    else
        free(operation);
}

static void retire_oldest(struct rdma_queue *queue)
{
    for (struct rdma_operation *oldest;
         (oldest = operation_at(queue->operations.first)) && oldest->state == RDMA_DONE;) {
        list_remove(&queue->operations, &oldest->link);
        queue->length--;
        outside_events--;
        if (oldest->request)
            request_complete(oldest->request, queue->failure
                                                  ? explain(queue)
                                                  : gpu_failure_explain(&queue->gpu_failure, queue->rank));
        rdma_operation_destroy(oldest);
    }
}

/* Ends the operations that no card will report any more. */
static void fail_stranded(struct rdma_queue *queue, int error)
{
    for (struct link *link = queue->operations.first; link; link = link->next) {
        struct rdma_operation *operation = operation_at(link);
        if (operation->state == RDMA_FAILED || (operation->state == RDMA_RELAYED && queue->peer->error)) {
            operation->state = RDMA_DONE;
            queue->failure = error;
        }
    }
    retire_oldest(queue);
    engine_mark_changed();
}

static void give_up_failed(struct timer *timer)
{
    struct rdma_window *rdma = CONTAINER_OF(timer, struct rdma_window, failure_timer);
    for (struct link *link = rdma->queues.first; link; link = link->next)
        fail_stranded((struct rdma_queue *)link, MPI_ERR_OTHER);
}

void rdma_handle_losses(struct win *win)
{
    for (struct link *link = win->rdma->queues.first; link; link = link->next) {
        struct rdma_queue *queue = (struct rdma_queue *)link;
        if (queue->peer->error)
            fail_stranded(queue, queue->peer->error);
    }
}

/* A card notices a death before the launcher announces it, so a failed operation waits for that verdict. */
static COLD void keep_as_failed(struct rdma_operation *operation)
{
    struct rdma_queue *queue = operation->queue;
    struct timer *timer = &queue->win->rdma->failure_timer;
    if (queue->rank == queue->win->rank)
        error_fatal("the network card has failed on this process's own part of a window");
    operation->state = RDMA_FAILED;
    timer->expire = give_up_failed;
    if (queue->peer->error || queue->failure)
        fail_stranded(queue, queue->peer->error ? queue->peer->error : queue->failure);
    else
        timer_set_unless_pending(timer, settings.link_timeout * SECOND);
}

/* Its start */

static enum access_result put_by_card(struct rdma_operation *put)
{
    struct rdma_queue *queue = put->queue;
    enum access_result result = queue->access->put(queue->peer, &put->remote);
    queue->has_unflushed_puts |= result != ACCESS_FAILED;
    return result;
}

static enum access_result hand_to_card(struct rdma_operation *operation)
{
    struct rdma_queue *queue = operation->queue;
    struct remote_operation *remote = &operation->remote;
    if (operation->kind == RDMA_FLUSH)
        return queue->access->flush(queue->peer, remote);
    if (!remote->key || (operation->kind == RDMA_ATOMIC && !queue->has_atomics))
        return ACCESS_FAILED;
    if (operation->kind == RDMA_ATOMIC)
        return queue->access->atomic(queue->peer, remote, operation->atomic);
    return operation->kind == RDMA_GET ? queue->access->get(queue->peer, remote) : put_by_card(operation);
}

static enum access_result attempt(struct rdma_operation *operation)
{
    enum access_result result;
    do
        result = hand_to_card(operation);
    while (result == ACCESS_DONE && operation->conclude && !operation->conclude(operation));
    return result;
}

/* For an operation in the queue that the card has refused. */
static void relay_or_fail(struct rdma_operation *operation)
{
    const struct rdma_queue *queue = operation->queue;
    bool can_relay =
        (operation->is_on_control_block || operation->kind == RDMA_ATOMIC) && queue->rank != queue->win->rank;
    operation->state = RDMA_RELAYED;
    if (!can_relay || rdma_send_relay(operation) != MPI_SUCCESS)
        keep_as_failed(operation);
}

void rdma_succeed(struct rdma_operation *operation)
{
    enum access_result result =
        !operation->conclude || operation->conclude(operation) ? ACCESS_DONE : attempt(operation);
    operation->state = result == ACCESS_DONE ? RDMA_DONE : RDMA_IN_FLIGHT;
    if (result == ACCESS_FAILED)
        relay_or_fail(operation);
    else
        retire_oldest(operation->queue);
}

static void take_outcome(struct remote_operation *remote, bool has_failed)
{
    struct rdma_operation *operation = CONTAINER_OF(remote, struct rdma_operation, remote);
    if (has_failed)
        keep_as_failed(operation);
    else
        rdma_succeed(operation);
}

/* No packet is on its way meanwhile, which the deadlock detector must know. */
static void enqueue(struct rdma_operation *operation)
{
    struct rdma_queue *queue = operation->queue;
    operation->number = ++queue->issued;
    list_append(&queue->operations, &operation->link);
    queue->length++;
    outside_events++;
    engine_mark_changed();
}

bool rdma_try(struct rdma_operation *operation)
{
    enum access_result result = attempt(operation);
    if (result == ACCESS_IN_FLIGHT)
        enqueue(operation);
    else
        rdma_operation_destroy(operation);
    return result != ACCESS_FAILED;
}

/* Most end at once, and then the same operation serves the next. */
bool rdma_try_put(struct rdma_queue *queue, void *buffer, uint64_t address, int64_t bytes)
{
    static struct rdma_operation *put;
    if (unlikely(queue->length >= QUEUE_LIMIT))
        return false;
    if (unlikely(!put))
        put = rdma_operation_create(queue, RDMA_PUT, 0);
    put->queue = queue;
    put->remote.local = buffer;
    put->remote.remote = address;
    put->remote.bytes = bytes;
    put->remote.key = queue->short_put_key;
    enum access_result result = put_by_card(put);
    if (result == ACCESS_IN_FLIGHT) {
        enqueue(put);
        put = NULL;
    }
    return result != ACCESS_FAILED;
}

void rdma_start(struct rdma_operation *operation)
{
    enum access_result result = attempt(operation);
    if (result == ACCESS_DONE) {
        rdma_operation_destroy(operation);
        return;
    }
    enqueue(operation);
    if (result == ACCESS_FAILED)
        relay_or_fail(operation);
}

struct rdma_operation *rdma_operation_create(struct rdma_queue *queue, enum rdma_kind kind,
                                             int64_t data_bytes)
{
    bool is_short = data_bytes <= SPARE_DATA_BYTES;
    struct rdma_operation *operation =
        likely(is_short && spare_count > 0)
            ? spares[--spare_count]
            : malloc(sizeof *operation + maximum(data_bytes, SPARE_DATA_BYTES));
    if (!operation)
        error_fatal("out of memory for operations on rank %d of a window", queue->rank);
    *operation = (struct rdma_operation){.remote = {.local = operation->data, .complete = take_outcome},
                                         .queue = queue,
                                         .kind = kind,
                                         .is_short = is_short};
    return operation;
}

struct rdma_operation *rdma_operation_on_region(struct rdma_queue *queue, enum rdma_kind kind,
                                                int64_t data_bytes, struct remote_region *region)
{
    struct rdma_operation *operation = rdma_operation_create(queue, kind, data_bytes);
    if (region) {
        region->references++;
        operation->region = region;
        operation->remote.key = region->key;
    }
    return operation;
}

void rdma_set_result(struct rdma_operation *operation, const struct payload *result, int64_t position)
{
    operation->result = *result;
    operation->result_position = position;
    if (result->layout)
        datatype_retain(result->layout);
}

bool rdma_deliver(struct rdma_operation *operation)
{
    int error = payload_write(&operation->result, operation->result_position, operation->remote.local,
                              operation->remote.bytes);
    if (unlikely(error))
        gpu_failure_keep(&operation->queue->gpu_failure, error);
    return true;
}

/* Waits */

struct rdma_wait {
    struct wait wait;
    rdma_condition *holds;
    uint64_t value;
};

static bool is_over(const struct wait *wait)
{
    const struct rdma_wait *own = CONTAINER_OF(wait, struct rdma_wait, wait);
    return own->holds(wait->subject, own->value);
}

/* Nothing cuts it short, since the card would go on using the buffers. The loss of the rank ends them all. */
void rdma_await(struct rdma_queue *queue, rdma_condition *holds, uint64_t value)
{
    if (holds(queue, value))
        return;
    struct rdma_wait wait = {{.is_over = is_over,
                              .subject = queue,
                              .comm = queue->win->comm,
                              .purpose = "for the network card to complete one-sided operations"},
                             holds,
                             value};
    engine_wait(&wait.wait);
    window_note_poll(queue->win);
}

static bool is_shorter(const struct rdma_queue *queue, uint64_t limit)
{
    return queue->length < (int)limit;
}

void rdma_await_room(struct rdma_queue *queue)
{
    rdma_await(queue, is_shorter, QUEUE_LIMIT);
}

int rdma_make_request(struct rdma_queue *queue, struct request **request)
{
    if (!queue->operations.first)
        return first_error(explain(queue), gpu_failure_report(&queue->gpu_failure, queue->rank));
    int error = request_create(&window_request_class, queue->win->comm, NULL, request);
    if (error)
        return error;
    struct rdma_operation *marker = rdma_operation_create(queue, RDMA_FLUSH, 0);
    marker->state = RDMA_DONE;
    marker->request = *request;
    enqueue(marker);
    return MPI_SUCCESS;
}

static bool is_drained(const struct rdma_queue *queue, uint64_t issued)
{
    return !queue->operations.first || operation_at(queue->operations.first)->number > issued;
}

int rdma_drain(struct rdma_queue *queue)
{
    rdma_await(queue, is_drained, queue->issued);
    return explain(queue);
}

static void start_flush(struct rdma_queue *queue)
{
    if (!queue->has_unflushed_puts)
        return;
    queue->has_unflushed_puts = false;
    rdma_start(rdma_operation_create(queue, RDMA_FLUSH, 0));
}

int rdma_flush(struct rdma_queue *queue)
{
    start_flush(queue);
    return rdma_drain(queue);
}

/* All flushes start before any is awaited, so that the round trips overlap. */
void rdma_flush_all(struct win *win)
{
    for (struct link *link = win->rdma->queues.first; link; link = link->next)
        start_flush((struct rdma_queue *)link);
    for (struct link *link = win->rdma->queues.first; link; link = link->next)
        rdma_await((struct rdma_queue *)link, is_drained, ((struct rdma_queue *)link)->issued);
}

static int complete(struct rdma_queue *queue, enum completion completion)
{
    int error = completion == COMPLETE_AT_TARGET ? rdma_flush(queue) : rdma_drain(queue);
    return error ? error : gpu_failure_report(&queue->gpu_failure, queue->rank);
}

int rdma_complete_queues(struct win *win, int first, int end, enum completion completion)
{
    if (end - first == 1)
        return win->targets[first].rdma_queue ? complete(win->targets[first].rdma_queue, completion)
                                              : MPI_SUCCESS;
    ASSERT(first == 0 && end == win->size);
    int error = MPI_SUCCESS;
    if (completion == COMPLETE_AT_TARGET)
        rdma_flush_all(win);
    for (struct link *link = win->rdma->queues.first; link; link = link->next)
        error = first_error(error, complete((struct rdma_queue *)link, completion));
    return error;
}

void rdma_queues_destroy(struct win *win)
{
    struct rdma_window *rdma = win->rdma;
    ASSERT(!rdma->relays.first);
    for (struct link *link = rdma->queues.first; link; link = link->next)
        rdma_await((struct rdma_queue *)link, is_drained, UINT64_MAX);
    timer_cancel(&rdma->failure_timer);
    for (struct link *link; (link = rdma->queues.first);) {
        struct rdma_queue *queue = (struct rdma_queue *)link;
        list_remove(&rdma->queues, link);
        directory_cache_clear(queue);
        if (queue->control_key)
            queue->access->close_key(queue->control_key);
        gpu_failure_clear(&queue->gpu_failure);
        free(queue);
    }
}
