#include "rma/rdma_control.h"

#include "os/clock.h"

#define LONGEST_BACKOFF (200 * MICROSECOND)

struct rdma_operation *rdma_operation_on_control_block(struct rdma_queue *queue, enum rdma_kind kind,
                                                       int64_t offset, void *buffer, int64_t bytes)
{
    struct rdma_operation *operation = rdma_operation_create(queue, kind, 0);
    operation->is_on_control_block = true;
    operation->remote.local = buffer;
    operation->remote.remote = keys_of(queue->win, queue->rank)->control_address + offset;
    operation->remote.bytes = bytes;
    operation->remote.key = rdma_reaches(queue) ? queue->control_key : NULL;
    return operation;
}

int rdma_read(struct rdma_queue *queue, int64_t offset, void *buffer, int64_t bytes)
{
    rdma_start(rdma_operation_on_control_block(queue, RDMA_GET, offset, buffer, bytes));
    return rdma_drain(queue);
}

int rdma_write(struct rdma_queue *queue, int64_t offset, const void *buffer, int64_t bytes)
{
    rdma_start(rdma_operation_on_control_block(queue, RDMA_PUT, offset, (void *)buffer, bytes));
    return rdma_flush(queue);
}

int rdma_update(struct rdma_queue *queue, int64_t offset, struct remote_atomic atomic, uint64_t *old)
{
    struct rdma_operation *operation =
        rdma_operation_on_control_block(queue, RDMA_ATOMIC, offset, old, sizeof *old);
    operation->atomic = atomic;
    rdma_start(operation);
    return rdma_drain(queue);
}

static bool has_passed(const struct win *win, int rank, uint64_t deadline)
{
    (void)win;
    (void)rank;
    return clock_now() >= (int64_t)deadline;
}

/* The holder is inside the call that took it, so the wait is short. The pauses grow, to keep the attempts of
 * many ranks out of its way. */
int rdma_spin_lock(struct rdma_queue *queue, int64_t offset, uint64_t *value)
{
    for (int64_t pause = MICROSECOND;;) {
        uint64_t expected = *value << 1;
        uint64_t old = 0;
        int error = rdma_update(queue, offset,
                                (struct remote_atomic){ATOMIC_COMPARE_SWAP, expected | 1, expected}, &old);
        if (error || old == expected)
            return error;
        *value = old >> 1;
        if (!(old & 1))
            continue;
        error = window_await_until(queue->win, queue->rank, has_passed, clock_now() + pause,
                                   "for another rank's access to a window");
        if (error)
            return error;
        pause = minimum(2 * pause, LONGEST_BACKOFF);
    }
}

int rdma_spin_unlock(struct rdma_queue *queue, int64_t offset, uint64_t value, uint64_t new_value)
{
    uint64_t change = ((new_value - value) << 1) - 1;
    return rdma_update(queue, offset, (struct remote_atomic){.kind = ATOMIC_ADD, .operand = change},
                       &(uint64_t){0});
}
