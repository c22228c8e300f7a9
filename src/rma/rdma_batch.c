/* Short accumulates that fetch nothing wait, as copies, until a flush or another accumulate needs them done.
 * A batch then shares the four round trips that each would take: lock, get, put and unlock. The lock is never
 * held between calls, where it would depend on this process's CPU. */
#include <stdlib.h>

#include "rma/rdma_accumulate.h"
#include "rma/rdma_transfer.h"

enum { LONGEST_DEFERRED = 4 * KIB, BATCH_LENGTH = 64, WINDOW_DEFERRED_BYTES = MIB };

struct deferred {
    struct link link;
    struct operation operation;
    struct remote_region *region; /* retained; NULL unless this one gets and puts the values */
    char *values;                 /* the target's, after its own operand or within an earlier one's values */
    _Alignas(max_align_t) char data[];
};

static struct deferred *deferred_at(struct link *link)
{
    return (struct deferred *)link;
}

static int64_t size_of(const struct operation *operation)
{
    return (int64_t)sizeof(struct deferred) + 2 * operation->target.bytes;
}

static struct memory_span span_of(const struct deferred *deferred)
{
    const struct payload *target = &deferred->operation.target;
    return (struct memory_span){(intptr_t)target->address, (intptr_t)target->address + target->bytes};
}

static void start_move(struct rdma_queue *queue, const struct deferred *deferred, enum rdma_kind kind)
{
    const struct payload *target = &deferred->operation.target;
    rdma_move_part(queue, kind, deferred->region, (struct run_cursor){.target = target, .end = target->bytes},
                   deferred->values);
}

/* Adds it to the round that starts at `first`, whose gets are in flight together. False if the card cannot
 * serve it, or it has only some of its bytes in common with an earlier one. */
static bool join_round(struct rdma_queue *queue, struct deferred *first, struct deferred *deferred)
{
    struct memory_span own = span_of(deferred);
    if (rdma_touches_span(queue, &deferred->operation))
        return false;
    for (struct deferred *other = first; other != deferred; other = deferred_at(other->link.next)) {
        struct memory_span span = span_of(other);
        if (other->region && span.first < own.end && own.first < span.end) {
            bool is_within = span.first <= own.first && own.end <= span.end;
            deferred->values = is_within ? other->values + (own.first - span.first) : NULL;
            return is_within;
        }
    }
    deferred->region = rdma_region_of(queue, &deferred->operation);
    if (!deferred->region)
        return false;
    deferred->region->references++;
    deferred->values = deferred->data + deferred->operation.target.bytes;
    start_move(queue, deferred, RDMA_GET);
    return true;
}

static int finish_round(struct rdma_queue *queue, struct deferred *first, const struct deferred *end)
{
    int error = rdma_drain(queue);
    if (error)
        return error;
    for (struct deferred *each = first; each != end; each = deferred_at(each->link.next))
        op_apply(op_predefined(each->operation.op), each->operation.basic, each->values, each->data,
                 each->operation.target.bytes);
    for (struct deferred *each = first; each != end; each = deferred_at(each->link.next))
        if (each->region)
            start_move(queue, each, RDMA_PUT);
    return rdma_flush(queue);
}

static int apply_in_rounds(struct rdma_queue *queue, struct deferred *first)
{
    int error = MPI_SUCCESS;
    for (struct deferred *end; first && !error; first = end) {
        for (end = first; end && join_round(queue, first, end);)
            end = deferred_at(end->link.next);
        if (end != first) {
            error = finish_round(queue, first, end);
        } else {
            error = rdma_apply_locked(queue, &first->operation, NULL);
            end = deferred_at(first->link.next);
        }
    }
    return error;
}

static void clear(struct rdma_window *rdma, struct list *batch)
{
    for (struct deferred *deferred; (deferred = deferred_at(batch->first)); free(deferred)) {
        list_remove(batch, &deferred->link);
        remote_region_release(deferred->region);
        rdma->deferred_bytes -= size_of(&deferred->operation);
    }
}

static bool is_at_rest(const struct rdma_queue *queue, uint64_t unused)
{
    (void)unused;
    return !queue->is_applying_batch;
}

/* Another thread may be applying this one's operations. */
static int apply_batch(struct rdma_queue *queue)
{
    rdma_await(queue, is_at_rest, 0);
    struct list batch = queue->batch;
    if (!batch.first)
        return MPI_SUCCESS;
    queue->batch = (struct list){0};
    queue->batch_length = 0;
    queue->is_applying_batch = true;
    int error = rdma_lock_accumulates(queue);
    if (!error) {
        error = apply_in_rounds(queue, deferred_at(batch.first));
        error = first_error(error, rdma_unlock_accumulates(queue));
    }
    queue->is_applying_batch = false;
    clear(queue->win->rdma, &batch);
    return error;
}

int rdma_apply_batches(struct win *win, int first, int end)
{
    int error = MPI_SUCCESS;
    for (int rank = first; rank < end && win->rdma->deferred_bytes > 0; rank++)
        if (win->targets[rank].rdma_queue)
            error = first_error(error, apply_batch(win->targets[rank].rdma_queue));
    return error;
}

/* A single word has the card's atomics, except in a dynamic window. */
static bool may_wait(const struct rdma_queue *queue, const struct operation *operation)
{
    return operation->result.bytes == 0 && !operation->target.layout && !operation->operand.kind &&
           operation->target.bytes <= LONGEST_DEFERRED &&
           (queue->win->flavor == MPI_WIN_FLAVOR_DYNAMIC || !rdma_is_one_word(queue, operation)) &&
           !queue->win->targets[queue->rank].is_mapped;
}

static int defer(struct rdma_queue *queue, const struct operation *operation)
{
    struct rdma_window *rdma = queue->win->rdma;
    struct deferred *deferred = malloc(size_of(operation));
    if (!deferred)
        return fail_no_memory("a one-sided operation");
    *deferred = (struct deferred){.operation = *operation};
    payload_read(&operation->operand, 0, deferred->data, operation->target.bytes);
    deferred->operation.operand = payload_of_bytes(deferred->data, operation->target.bytes);
    list_append(&queue->batch, &deferred->link);
    rdma->deferred_bytes += size_of(operation);
    if (rdma->deferred_bytes > WINDOW_DEFERRED_BYTES)
        return rdma_apply_batches(queue->win, 0, queue->win->size);
    return ++queue->batch_length < BATCH_LENGTH ? MPI_SUCCESS : apply_batch(queue);
}

int rdma_accumulate(struct win *win, int rank, const struct operation *operation, struct request **request)
{
    struct rdma_queue *queue = rdma_queue_to(win, rank);
    if (!queue)
        return fail_no_memory("a one-sided operation");
    if (may_wait(queue, operation))
        return defer(queue, operation);
    int error = apply_batch(queue);
    return error ? error : rdma_accumulate_now(queue, operation, request);
}
