/* Accumulates in a passive-target epoch, on a window that has the card's atomics.
 *
 * An origin takes its target's accumulate lock, gets the data, combines it and puts it back, all before the
 * call returns. Memory that is mapped here it combines in place, and memory that the card cannot reach it
 * leaves to the target, by messages, under the same lock.
 *
 * Counters and flags need to be faster. As in shared_accumulate.h, an operation on a single 64-bit integer
 * adds the bytes around it to the target's lock-free span, which never shrinks. From then on all ranks update
 * the aligned integers that start in that span by the card's atomics alone. The span is the value of the spin
 * lock, so whoever takes that knows it.
 */
#include "rma/rdma_accumulate.h"

#include <stdlib.h>

#include "rma/origin_queue.h"
#include "rma/rdma_control.h"
#include "rma/rdma_transfer.h"
#include "rma/shared_accumulate.h"

enum { WORD = sizeof(uint64_t), CHUNK_BYTES = 256 * KIB };

/* The value has the span's two ends, in granules, and a bit for memory that can have no span. */
enum { SPAN_BITS = 31, SMALLEST_GRANULE = 256 };
#define SPAN_MASK ((UINT64_C(1) << SPAN_BITS) - 1)
#define HAS_NO_SPAN (UINT64_C(1) << 2 * SPAN_BITS)

uint64_t initial_accumulate_lock(bool allows_atomics)
{
    return allows_atomics ? 0 : HAS_NO_SPAN << 1;
}

static const struct target *target_of(const struct rdma_queue *queue)
{
    return &queue->win->targets[queue->rank];
}

static int64_t granule_of(const struct rdma_queue *queue)
{
    return SMALLEST_GRANULE + (target_of(queue)->size >> (SPAN_BITS - 1));
}

static struct memory_span span_of(const struct rdma_queue *queue)
{
    uint64_t value = queue->accumulate_lock;
    int64_t granule = granule_of(queue);
    return (struct memory_span){(int64_t)(value & SPAN_MASK) * granule,
                                (int64_t)(value >> SPAN_BITS & SPAN_MASK) * granule};
}

static void widen_span(struct rdma_queue *queue, int64_t offset)
{
    uint64_t value = queue->accumulate_lock;
    int64_t place = offset / granule_of(queue);
    int64_t first = value ? minimum((int64_t)(value & SPAN_MASK), place) : place;
    int64_t end = maximum((int64_t)(value >> SPAN_BITS), place + 1);
    queue->accumulate_lock = (uint64_t)end << SPAN_BITS | (uint64_t)first;
}

static bool has_words(const struct operation *operation)
{
    return is_integral(operation->basic) && operation->basic->size == WORD;
}

static bool is_aligned_word(const struct rdma_queue *queue, int64_t offset)
{
    return (target_of(queue)->address + offset) % WORD == 0;
}

/* How many of the run's first bytes are lock-free words, or if there are none, come before such a word. */
static int64_t measure_start(const struct rdma_queue *queue, struct run run, bool *is_lock_free)
{
    struct memory_span span = span_of(queue);
    *is_lock_free = false;
    if (!is_aligned_word(queue, run.offset) || run.offset >= span.end)
        return run.length;
    *is_lock_free = run.offset >= span.first;
    return minimum(run.length, round_up((*is_lock_free ? span.end : span.first) - run.offset, WORD));
}

/* Without the lock */

/* The data of an atomic on one word. */
struct word_update {
    uint64_t old;
    uint64_t operand;
    const struct datatype *basic;
    uint32_t op; /* OP_NULL unless it takes a loop of compare and swap */
};

static struct remote_atomic swap_for(const struct word_update *update, uint64_t expected)
{
    uint64_t value = expected;
    op_apply(op_predefined(update->op), update->basic, &value, &update->operand, WORD);
    return (struct remote_atomic){ATOMIC_COMPARE_SWAP, value, expected};
}

static bool conclude_update(struct rdma_operation *atomic)
{
    const struct word_update *update = (const struct word_update *)atomic->data;
    if (update->op == OP_NULL || update->old == atomic->atomic.expected)
        return atomic->result.bytes == 0 || rdma_deliver(atomic);
    atomic->atomic = swap_for(update, update->old);
    return false;
}

static bool awaits_word(const struct rdma_queue *queue, uint64_t address, bool only_adds)
{
    for (const struct link *link = queue->operations.first; link; link = link->next) {
        const struct rdma_operation *other = (const struct rdma_operation *)link;
        if (other->kind == RDMA_ATOMIC && other->remote.remote == address && other->state != RDMA_DONE &&
            !(only_adds && other->only_adds))
            return true;
    }
    return false;
}

static bool may_add(const struct rdma_queue *queue, uint64_t address)
{
    return !awaits_word(queue, address, true);
}

static bool may_update(const struct rdma_queue *queue, uint64_t address)
{
    return !awaits_word(queue, address, false);
}

static void choose_atomic(struct rdma_operation *atomic, const void *compare)
{
    struct word_update *update = (struct word_update *)atomic->data;
    if (!compare && update->op != OP_SUM && update->op != OP_NO_OP) {
        atomic->atomic = swap_for(update, 0);
        return;
    }
    atomic->atomic = (struct remote_atomic){compare ? ATOMIC_COMPARE_SWAP : ATOMIC_ADD, update->operand, 0};
    if (compare)
        memcpy(&atomic->atomic.expected, compare, WORD);
    update->op = OP_NULL;
}

/* Starts the operation's element at `position`. The card keeps no order, so it waits for earlier ones on the
 * same word. */
static int update_word(struct rdma_queue *queue, const struct operation *operation, int64_t position,
                       int64_t offset)
{
    bool has_operand = position < operation->operand.bytes;
    struct word_update update = {.basic = operation->basic, .op = has_operand ? operation->op : OP_NO_OP};
    int error =
        has_operand ? payload_read(&operation->operand, position, &update.operand, WORD) : MPI_SUCCESS;
    if (error)
        return error;
    uint64_t address = target_of(queue)->address + offset;
    bool only_adds = update.op == OP_SUM && operation->result.bytes == 0;
    rdma_await_room(queue);
    rdma_await(queue, only_adds ? may_add : may_update, address);
    struct rdma_operation *atomic =
        rdma_operation_on_region(queue, RDMA_ATOMIC, sizeof update, directory_find(queue, address, WORD));
    *(struct word_update *)atomic->data = update;
    atomic->remote.remote = address;
    atomic->remote.bytes = WORD;
    atomic->only_adds = only_adds;
    atomic->conclude = conclude_update;
    rdma_set_result(atomic, &operation->result, position);
    choose_atomic(atomic, operation->compare);
    rdma_start(atomic);
    return MPI_SUCCESS;
}

/* With the lock */

/* `values` has room for twice the chunk's bytes. */
static int apply_chunk(struct rdma_queue *queue, struct remote_region *region,
                       const struct operation *operation, struct run_cursor chunk, char *values)
{
    int64_t bytes = chunk.end - chunk.position;
    int64_t changed = minimum(bytes, operation->operand.bytes - chunk.position);
    bool fetches = operation->result.bytes > 0;
    char *operand = values + bytes;
    if (fetches || operation->op != OP_REPLACE)
        rdma_move_part(queue, RDMA_GET, region, chunk, values);
    int error =
        changed > 0 ? payload_read(&operation->operand, chunk.position, operand, changed) : MPI_SUCCESS;
    error = first_error(rdma_drain(queue), error);
    if (!error && fetches)
        error = payload_write(&operation->result, chunk.position, values, bytes);
    if (error || changed <= 0 || (operation->compare && memcmp(values, operation->compare, bytes) != 0))
        return error;
    op_apply(op_predefined(operation->op), operation->basic, values, operand, changed);
    chunk.end = chunk.position + changed;
    rdma_move_part(queue, RDMA_PUT, region, chunk, values);
    return rdma_flush(queue);
}

static int64_t chunk_bytes(const struct operation *operation)
{
    return minimum(operation->target.bytes - operation->start,
                   CHUNK_BYTES - CHUNK_BYTES % operation->basic->size);
}

static int apply_by_card(struct rdma_queue *queue, struct remote_region *region,
                         const struct operation *operation)
{
    const struct payload *target = &operation->target;
    int64_t step = chunk_bytes(operation);
    char *values = malloc(2 * step);
    int error = values ? MPI_SUCCESS : fail_no_memory("the operands of an accumulate");
    region->references++;
    for (int64_t position = operation->start; position < target->bytes && !error; position += step)
        error = apply_chunk(queue, region, operation,
                            (struct run_cursor){.target = target,
                                                .position = position,
                                                .end = minimum(position + step, target->bytes)},
                            values);
    remote_region_release(region);
    free(values);
    return error;
}

/* For elements that nobody updates without the lock. They are complete at the target on return. */
static int apply(struct rdma_queue *queue, const struct operation *operation, struct request **request)
{
    struct win *win = queue->win;
    if (target_of(queue)->is_mapped) {
        int error = window_apply_mapped(win, queue->rank, operation);
        window_order_memory(win);
        return error;
    }
    struct remote_region *region = rdma_region_of(queue, operation);
    if (region)
        return apply_by_card(queue, region, operation);
    int error = origin_queue_issue(win, queue->rank, operation, request);
    return error ? error : origin_queue_settle(win, queue->rank);
}

/* The same for the operation's bytes from `start` to `end`. */
static int apply_part(struct rdma_queue *queue, const struct operation *operation, int64_t start, int64_t end)
{
    struct operation part = *operation;
    part.start = start;
    part.target.bytes = end;
    part.operand.bytes = minimum(part.operand.bytes, end);
    part.result.bytes = minimum(part.result.bytes, end);
    return start < end ? apply(queue, &part, NULL) : MPI_SUCCESS;
}

static int apply_around_span(struct rdma_queue *queue, const struct operation *operation)
{
    struct run_cursor cursor = {.target = &operation->target, .end = operation->target.bytes};
    int64_t done = 0;
    int error = MPI_SUCCESS;
    for (struct run run; !error && run_cursor_next(&cursor, &run);) {
        for (int64_t bytes; !error && run.length > 0;
             run = (struct run){run.offset + bytes, run.length - bytes}) {
            bool is_lock_free;
            bytes = measure_start(queue, run, &is_lock_free);
            if (!is_lock_free)
                continue;
            int64_t position = cursor.position - run.length;
            error = apply_part(queue, operation, done, position);
            for (int64_t word = 0; word < bytes && !error; word += WORD)
                error = update_word(queue, operation, position + word, run.offset + word);
            done = position + bytes;
        }
    }
    return error ? error : apply_part(queue, operation, done, operation->target.bytes);
}

bool rdma_touches_span(const struct rdma_queue *queue, const struct operation *operation)
{
    struct memory_span span = span_of(queue);
    if (span.end == 0 || !has_words(operation))
        return false;
    struct run_cursor cursor = {.target = &operation->target, .end = operation->target.bytes};
    for (struct run run; run_cursor_next(&cursor, &run);) {
        bool is_lock_free;
        if (measure_start(queue, run, &is_lock_free) < run.length || is_lock_free)
            return true;
    }
    return false;
}

/* Its atomics are still in flight on return, and end before the lock's release does. */
int rdma_apply_locked(struct rdma_queue *queue, const struct operation *operation, struct request **request)
{
    return rdma_touches_span(queue, operation) ? apply_around_span(queue, operation)
                                               : apply(queue, operation, request);
}

/* It also waits for this process's earlier atomics. */
int rdma_lock_accumulates(struct rdma_queue *queue)
{
    uint64_t value = queue->accumulate_lock;
    int error = rdma_spin_lock(queue, offsetof(struct control_block, accumulate_lock), &value);
    if (!error)
        queue->accumulate_lock = queue->taken_accumulate_lock = value;
    return error;
}

int rdma_unlock_accumulates(struct rdma_queue *queue)
{
    return rdma_spin_unlock(queue, offsetof(struct control_block, accumulate_lock),
                            queue->taken_accumulate_lock, queue->accumulate_lock);
}

bool rdma_is_one_word(const struct rdma_queue *queue, const struct operation *operation)
{
    const struct payload *target = &operation->target;
    return has_words(operation) && target->bytes == WORD && !target->layout &&
           is_aligned_word(queue, (intptr_t)target->address);
}

int rdma_accumulate_now(struct rdma_queue *queue, const struct operation *operation, struct request **request)
{
    bool is_one_word = rdma_is_one_word(queue, operation);
    int64_t offset = (intptr_t)operation->target.address;
    if (is_one_word && rdma_touches_span(queue, operation)) {
        int error = update_word(queue, operation, 0, offset);
        /* The caller may be waiting for another rank's atomic, which software serves only in a poll. */
        if (operation->result.bytes > 0)
            window_poll(queue->win);
        return error || !request ? error : rdma_make_request(queue, request);
    }
    int error = rdma_lock_accumulates(queue);
    if (error)
        return error;
    if (is_one_word && !(queue->accumulate_lock & HAS_NO_SPAN))
        widen_span(queue, offset);
    error = rdma_apply_locked(queue, operation, request);
    return first_error(error, rdma_unlock_accumulates(queue));
}
