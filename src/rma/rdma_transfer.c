#include "rma/rdma_transfer.h"

#include "node/node.h"
#include "rma/origin_queue.h"

/* Each run costs the card an operation, where a packet takes up to SLICE_RUNS of them. */
enum { FEW_RUNS = 64, SHORTEST_MEAN_RUN = KIB };

enum { LONGEST_COPY = 64 * KIB, LONGEST_SHORT_PUT = 16 * KIB };

bool run_cursor_next(struct run_cursor *cursor, struct run *run)
{
    const struct payload *target = cursor->target;
    if (cursor->position >= cursor->end)
        return false;
    if (target->layout && cursor->next == cursor->count) {
        cursor->count = datatype_runs(target->layout, &(int64_t){cursor->position}, cursor->end, cursor->runs,
                                      LENGTH_OF(cursor->runs));
        cursor->next = 0;
    }
    *run = target->layout ? cursor->runs[cursor->next++]
                          : (struct run){cursor->position, cursor->end - cursor->position};
    run->offset = (intptr_t)address_add(target->address, run->offset);
    cursor->position += run->length;
    return true;
}

static uint64_t address_of(const struct rdma_queue *queue, int64_t offset)
{
    return queue->win->targets[queue->rank].address + (uint64_t)offset;
}

static NEVER_INLINE struct remote_region *region_of_runs(struct rdma_queue *queue,
                                                         const struct operation *operation)
{
    struct run_cursor cursor = {
        .target = &operation->target, .position = operation->start, .end = operation->target.bytes};
    int64_t runs_left = maximum(FEW_RUNS, (cursor.end - cursor.position) / SHORTEST_MEAN_RUN);
    struct memory_span span = {INT64_MAX, INT64_MIN};
    for (struct run run; run_cursor_next(&cursor, &run);) {
        if (runs_left-- == 0)
            return NULL;
        span =
            (struct memory_span){minimum(span.first, run.offset), maximum(span.end, run.offset + run.length)};
    }
    return directory_find(queue, address_of(queue, span.first), span.end - span.first);
}

struct remote_region *rdma_region_of(struct rdma_queue *queue, const struct operation *operation)
{
    const struct payload *target = &operation->target;
    return target->layout
               ? region_of_runs(queue, operation)
               : directory_find(queue, address_of(queue, (intptr_t)target->address), target->bytes);
}

static struct rdma_operation *operation_on(struct rdma_queue *queue, enum rdma_kind kind,
                                           struct remote_region *region, struct run run, bool has_buffer)
{
    struct rdma_operation *operation =
        rdma_operation_on_region(queue, kind, has_buffer ? run.length : 0, region);
    operation->remote.remote = address_of(queue, run.offset);
    operation->remote.bytes = run.length;
    return operation;
}

/* Takes the next piece of a run that is short enough to need no registration. */
static struct run cut_piece(const struct rdma_queue *queue, struct run *run)
{
    int64_t limit = minimum(maximum(queue->access->least_to_register - CACHE_LINE, KIB), LONGEST_COPY);
    struct run piece = {run->offset, minimum(run->length, limit)};
    run->offset += piece.length;
    run->length -= piece.length;
    return piece;
}

void rdma_move_part(struct rdma_queue *queue, enum rdma_kind kind, struct remote_region *region,
                    struct run_cursor part, char *buffer)
{
    for (struct run run; run_cursor_next(&part, &run);) {
        while (run.length > 0) {
            rdma_await_room(queue);
            struct rdma_operation *operation =
                operation_on(queue, kind, region, cut_piece(queue, &run), false);
            operation->remote.local = buffer;
            buffer += operation->remote.bytes;
            rdma_start(operation);
        }
    }
}

/* A put or a get. */
struct transfer {
    struct rdma_queue *queue;
    enum rdma_kind kind;
    struct remote_region *region;
    const struct payload *local;
    struct staging staging;
};

static bool move_in_place(const struct transfer *transfer, struct run run, int64_t position)
{
    struct rdma_operation *operation =
        operation_on(transfer->queue, transfer->kind, transfer->region, run, false);
    operation->remote.local = payload_start(transfer->local) + position;
    operation->remote.kind = transfer->local->kind;
    return rdma_try(operation);
}

/* A piece that the GPU cannot give is left out, and the call that completes the operation says so. */
static void move_through_copies(struct transfer *transfer, struct run run, int64_t position)
{
    struct rdma_queue *queue = transfer->queue;
    while (run.length > 0) {
        rdma_await_room(queue);
        struct run piece = cut_piece(queue, &run);
        struct rdma_operation *operation = operation_on(queue, transfer->kind, transfer->region, piece, true);
        int error = MPI_SUCCESS;
        if (transfer->kind == RDMA_PUT) {
            error = staged_read(&transfer->staging, transfer->local, position, operation->data, piece.length);
        } else {
            rdma_set_result(operation, transfer->local, position);
            operation->conclude = rdma_deliver;
        }
        gpu_failure_keep(&queue->gpu_failure, error);
        if (error)
            rdma_operation_destroy(operation);
        else
            rdma_start(operation);
        position += piece.length;
    }
}

/* False if the card has refused the origin's buffer. */
static NEVER_INLINE bool move_runs(struct transfer *transfer, const struct payload *target)
{
    const struct payload *local = transfer->local;
    struct run_cursor cursor = {.target = target, .end = target->bytes};
    bool is_in_place = payload_is_one_run(local) &&
                       (!local->kind || (transfer->queue->access->takes_gpu_memory && !target->layout));
    bool is_taken = true;
    transfer->region->references++;
    for (struct run run; is_taken && run_cursor_next(&cursor, &run);) {
        rdma_await_room(transfer->queue);
        if (is_in_place)
            is_taken = move_in_place(transfer, run, cursor.position - run.length);
        else
            move_through_copies(transfer, run, cursor.position - run.length);
    }
    remote_region_release(transfer->region);
    staging_clear(&transfer->staging);
    return is_taken;
}

static bool try_card(struct rdma_queue *queue, const struct operation *operation)
{
    bool is_put = operation->op == OP_REPLACE;
    const struct payload *target = &operation->target;
    struct transfer transfer = {.queue = queue,
                                .kind = is_put ? RDMA_PUT : RDMA_GET,
                                .local = is_put ? &operation->operand : &operation->result};
    /* Within a host, messages go from device to device. */
    if (queue->is_on_this_host && (transfer.local->kind || queue->win->targets[queue->rank].is_on_gpu))
        return false;
    rdma_await_room(queue);
    transfer.region = rdma_region_of(queue, operation);
    if (!transfer.region)
        return false;
    if (queue->win->flavor != MPI_WIN_FLAVOR_DYNAMIC && !queue->win->rdma->is_in_software)
        queue->short_put_key = transfer.region->key;
    if (likely(!target->layout && !transfer.local->layout))
        return move_in_place(&transfer, (struct run){(intptr_t)target->address, target->bytes}, 0);
    if (move_runs(&transfer, target))
        return true;
    /* Messages do it all again, and their request covers none of what the card has begun. */
    (void)rdma_drain(queue);
    return false;
}

bool rdma_try_short_put(struct win *win, const struct target_buffer *target_buffer,
                        const struct buffer *origin)
{
    int rank = target_buffer->rank;
    const struct datatype *datatype = origin->datatype;
    if (unlikely(!window_has_rank(win, rank) || !window_is_open(win, rank) ||
                 datatype != target_buffer->datatype || origin->count != target_buffer->count ||
                 !datatype->is_contiguous || datatype->true_lower_bound != 0 || cuda_may_be_loaded()))
        return false;
    const struct target *target = &win->targets[rank];
    struct rdma_queue *queue = target->rdma_queue;
    int64_t bytes = origin->count * datatype->size;
    int64_t offset;
    if (unlikely(!queue || !queue->short_put_key || bytes == 0 || bytes > LONGEST_SHORT_PUT ||
                 __builtin_mul_overflow(target_buffer->displacement, target->unit, &offset) || offset < 0 ||
                 offset > target->size - bytes))
        return false;
    return rdma_try_put(queue, origin->address, target->address + offset, bytes);
}

/* MPI_Win_complete waits for no reply to packets, and a flush in software would be one. */
static bool pays_in_software(const struct win *win, int rank, const struct operation *operation)
{
    return operation->target.bytes >= LEAST_IN_SOFTWARE && win->epoch != EPOCH_START &&
           !operation->target.layout && !operation->operand.layout && !operation->result.layout &&
           !node_is_local(group_process(win->comm->group, rank));
}

int rdma_transfer(struct win *win, int rank, const struct operation *operation, struct request **request)
{
    if (win->rdma->is_in_software && !pays_in_software(win, rank, operation))
        return origin_queue_issue(win, rank, operation, request);
    if (origin_try_single_copy(win, rank, operation))
        return MPI_SUCCESS;
    struct rdma_queue *queue = rdma_queue_to(win, rank);
    if (!queue || !try_card(queue, operation))
        return origin_queue_issue(win, rank, operation, request);
    return request ? rdma_make_request(queue, request) : MPI_SUCCESS;
}
