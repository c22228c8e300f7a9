#include "stream/stream_wait.h"

#include <stdlib.h>

/* In pinned memory. */
struct signals {
    _Atomic uint32_t is_open;
    _Atomic uint32_t is_passed;
    int64_t bytes_to_deliver[]; /* for each operation */
};

struct stream_wait {
    struct link link; /* once it is open */
    struct cuda_queue queue;
    struct gpu_buffer *pinned;
    int pending;       /* the operations that are not done, and one more until it is enqueued */
    bool is_on_stream; /* until then, the call that enqueues it still uses it */
    int count;
    struct {
        struct stream_operation *operation;
        MPI_Status *status;
    } entries[];
};

static struct list open_waits;

static struct signals *signals_of(const struct stream_wait *wait)
{
    return (struct signals *)wait->pinned->address;
}

int stream_wait_create(const struct cuda_queue *queue, int capacity, struct stream_wait **result)
{
    struct stream_wait *wait = malloc(sizeof *wait + capacity * sizeof *wait->entries);
    if (!wait)
        return fail_no_memory("an enqueued wait");
    *wait = (struct stream_wait){.queue = *queue, .pending = 1};
    int64_t bytes = (int64_t)(sizeof(struct signals) + capacity * sizeof(int64_t));
    int error = gpu_buffer_take_for(queue->handle, queue->gpu, BUFFER_PINNED, bytes, &wait->pinned);
    if (error) {
        free(wait);
        return error;
    }
    signals_of(wait)->is_open = false;
    signals_of(wait)->is_passed = false;
    *result = wait;
    return MPI_SUCCESS;
}

void stream_wait_destroy(struct stream_wait *wait)
{
    if (!wait)
        return;
    for (int i = 0; i < wait->count; i++)
        stream_operation_destroy(wait->entries[i].operation);
    staging_give_back(wait->pinned);
    free(wait);
}

/* The signals go with their context, as when the program resets the device. */
static bool is_over(const struct stream_wait *wait)
{
    return wait->is_on_stream && (!gpu_is_alive(wait->queue.gpu) ||
                                  atomic_load_explicit(&signals_of(wait)->is_passed, memory_order_acquire));
}

void stream_waits_collect(void)
{
    for (struct link *link = open_waits.first, *next; link; link = next) {
        struct stream_wait *wait = CONTAINER_OF(link, struct stream_wait, link);
        next = link->next;
        if (is_over(wait)) {
            list_remove(&open_waits, link);
            stream_wait_destroy(wait);
        }
    }
}

/* Errors are raised first, so a fatal one ends the job before the stream works with data that never came. */
static void count_down(struct stream_wait *wait)
{
    if (--wait->pending > 0)
        return;
    struct signals *signals = signals_of(wait);
    for (int i = 0; i < wait->count; i++) {
        signals->bytes_to_deliver[i] = wait->entries[i].operation->bytes_to_deliver;
        stream_operation_report(wait->entries[i].operation, wait->entries[i].status);
    }
    list_append(&open_waits, &wait->link);
    gpu_streams_held--;
    /* Orders the data, the lengths and the statuses before the work that follows on the stream. */
    atomic_store_explicit(&signals->is_open, true, memory_order_release);
}

static void on_done(struct stream_operation *operation)
{
    count_down(operation->wait);
}

void stream_wait_add(struct stream_wait *wait, struct stream_operation *operation, MPI_Status *status)
{
    wait->entries[wait->count].operation = operation;
    wait->entries[wait->count++].status = status;
    wait->pending += operation->state != ENQUEUED_DONE;
    operation->wait = wait;
    operation->on_done = on_done;
}

/* The program hears of the error from its call, and then expects no status and no data. */
static void give_up(struct stream_wait *wait)
{
    for (int i = 0; i < wait->count; i++) {
        wait->entries[i].status = NULL;
        if (wait->entries[i].operation->kind == ENQUEUED_RECEIVE)
            stream_operation_cancel(wait->entries[i].operation);
    }
}

/* The wait must be able to open before all of this is on the stream, whose queue may be full until it does.
 */
int stream_wait_enqueue(struct stream_wait *wait)
{
    const struct cuda_queue queue = wait->queue;
    struct signals *signals = signals_of(wait);
    gpu_streams_held++;
    count_down(wait);
    int error = GPU_CALL_UNLOCKED(queue.gpu, cuStreamWaitValue32, queue.handle, (uintptr_t)&signals->is_open,
                                  true, CUDA_WAIT_FOR_AT_LEAST);
    for (int i = 0; i < wait->count && !error; i++)
        error = staging_enqueue_copy_to_device(&wait->entries[i].operation->incoming, &queue,
                                               &signals->bytes_to_deliver[i]);
    if (error)
        give_up(wait);
    /* Without this, the wait is never collected. */
    int last_error = GPU_CALL_UNLOCKED(queue.gpu, cuStreamWriteValue32, queue.handle,
                                       (uintptr_t)&signals->is_passed, true, CUDA_WRITE_AFTER_BARRIER);
    if (last_error && !error)
        give_up(wait);
    for (int i = 0; i < wait->count && !error; i++) {
        staging_pass_on(&wait->entries[i].operation->outgoing, &queue);
        staging_pass_on(&wait->entries[i].operation->incoming, &queue);
    }
    wait->is_on_stream = true;
    return first_error(error, last_error);
}
