#include "p2p/partitioned.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/assert.h"
#include "engine/message.h"
#include "engine/wait.h"
#include "p2p/wait_test.h"

/* Batches have negative tags, below the wildcards of every ABI, so that they never match a setup message. */
enum { BATCH_LIMIT = 16, FIRST_BATCH_TAG = -16 };

struct setup {
    int64_t bytes;
    int64_t batch_bytes;
    int32_t batches;
    int32_t stream; /* separates this transfer's batches from those of others */
};

struct partitioned {
    struct setup setup; /* first, so that its message can free the whole */
    struct task task;
    struct request *request;
    struct envelope envelope;
    struct datatype *datatype; /* retained */
    struct payload whole;
    int partitions;
    struct request *setup_request;
    struct request *batches[BATCH_LIMIT];
    int error;

    /* Only for a sender. */
    int partitions_per_batch;
    int unready[BATCH_LIMIT];

    /* Only for a receiver. Batches go to a bounce buffer if they would end inside a noncontiguous element. */
    bool batches_posted;
    char *bounce_buffer;

    bool is_ready[];
};

static const struct request_class send_class, receive_class;

struct number_pool partitioned_streams;

static struct envelope batch_envelope(const struct partitioned *transfer, int batch)
{
    ASSERT(batch >= 0 && batch < BATCH_LIMIT);
    struct envelope envelope = transfer->envelope;
    envelope.tag = FIRST_BATCH_TAG - transfer->setup.stream * BATCH_LIMIT - batch;
    return envelope;
}

static struct payload batch_payload(const struct partitioned *transfer, int batch)
{
    struct payload payload = transfer->whole;
    int64_t start = batch * transfer->setup.batch_bytes;
    payload.bytes = minimum(transfer->setup.batch_bytes, transfer->setup.bytes - start);
    if (transfer->bounce_buffer)
        return payload_of_bytes(transfer->bounce_buffer + start, payload.bytes);
    if (payload.layout && start > 0)
        start = start / payload.layout->size * payload.layout->extent;
    payload.address = address_add(payload.address, start);
    return payload;
}

static void keep_error(struct partitioned *transfer, int error)
{
    transfer->error = first_error(transfer->error, error);
}

static int start_send(struct request *request)
{
    struct partitioned *transfer = request->subject;
    memset(transfer->is_ready, 0, transfer->partitions);
    transfer->error = MPI_SUCCESS;
    for (int batch = 0; batch < transfer->setup.batches; batch++) {
        request_abandon(transfer->batches[batch]);
        transfer->batches[batch] = NULL;
        int64_t first = (int64_t)batch * transfer->partitions_per_batch;
        transfer->unready[batch] = (int)minimum(transfer->partitions_per_batch, transfer->partitions - first);
    }
    return MPI_SUCCESS;
}

static bool send_is_done(const struct request *request)
{
    const struct partitioned *transfer = request->subject;
    for (int batch = 0; batch < transfer->setup.batches; batch++)
        if (transfer->unready[batch] > 0 || !request_is_complete(transfer->batches[batch]))
            return false;
    return true;
}

static int report_send(struct request *request, MPI_Status *status)
{
    (void)status;
    struct partitioned *transfer = request->subject;
    for (int batch = 0; batch < transfer->setup.batches; batch++)
        keep_error(transfer, request_report(transfer->batches[batch], NULL));
    return transfer->error;
}

static int check_partition(const struct request *request, const struct request_class *class, int partition)
{
    if (request->kind != REQUEST_COMPOUND || request->class != class)
        return fail(MPI_ERR_REQUEST, "request is not %s", class->noun);
    int partitions = ((const struct partitioned *)request->subject)->partitions;
    if (partition < 0 || partition >= partitions)
        return fail(MPI_ERR_ARG, "there is no partition %d among the request's %d", partition, partitions);
    return MPI_SUCCESS;
}

/* It may give up the library's lock, so it comes before any look at the partitions' state. */
static int await_producer(const struct request *request)
{
    const struct partitioned *transfer = request->subject;
    return cuda_may_be_loaded() ? payload_await_producer(&transfer->whole) : MPI_SUCCESS;
}

static int mark_ready(struct request *request, int partition)
{
    int error = check_partition(request, &send_class, partition);
    if (error)
        return error;
    struct partitioned *transfer = request->subject;
    if (request->state == REQUEST_INACTIVE)
        return fail(MPI_ERR_REQUEST, "the request was not started");
    if (transfer->is_ready[partition])
        return fail(MPI_ERR_ARG, "partition %d was marked ready before", partition);
    transfer->is_ready[partition] = true;
    int batch = partition / transfer->partitions_per_batch;
    if (--transfer->unready[batch] > 0 || transfer->envelope.rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    struct envelope envelope = batch_envelope(transfer, batch);
    struct payload payload = batch_payload(transfer, batch);
    error = send_start(&envelope, &payload, &transfer->batches[batch]);
    keep_error(transfer, error);
    return error;
}

int partitioned_ready_range(int low, int high, struct request *request)
{
    int error = check_partition(request, &send_class, high);
    if (!error && low > high)
        error = fail(MPI_ERR_ARG, "partition_low is %d, which is above partition_high, %d", low, high);
    if (!error)
        error = await_producer(request);
    for (int partition = low; partition <= high && !error; partition++)
        error = mark_ready(request, partition);
    return error ? request_blame(request, error) : MPI_SUCCESS;
}

int partitioned_ready_list(int length, const int *partitions, struct request *request)
{
    int error = length > 0 ? check_partition(request, &send_class, partitions[0]) : MPI_SUCCESS;
    if (!error && length > 0)
        error = await_producer(request);
    for (int index = 0; index < length && !error; index++)
        error = mark_ready(request, partitions[index]);
    return error ? request_blame(request, error) : MPI_SUCCESS;
}

static int check_setup(struct partitioned *transfer)
{
    const struct setup *setup = &transfer->setup;
    struct payload whole = transfer->whole;
    if (setup->bytes != whole.bytes)
        return fail(setup->bytes > whole.bytes ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT,
                    "rank %d sends %" PRId64 " bytes in its partitions, but these hold %" PRId64,
                    transfer->envelope.rank, setup->bytes, whole.bytes);
    if (transfer->bounce_buffer || !whole.layout || whole.bytes == 0 ||
        setup->batch_bytes % whole.layout->size == 0)
        return MPI_SUCCESS;
    transfer->bounce_buffer = malloc(setup->bytes);
    return transfer->bounce_buffer ? MPI_SUCCESS : fail_no_memory("a copy of the partitions");
}

/* After an error the batches are still received and discarded, so that the sender completes. */
static void post_batches(struct partitioned *transfer)
{
    transfer->error = transfer->setup_request->error ? transfer->setup_request->error : check_setup(transfer);
    for (int batch = 0; batch < transfer->setup.batches; batch++) {
        struct envelope envelope = batch_envelope(transfer, batch);
        struct payload payload = transfer->error ? payload_of_bytes(NULL, 0) : batch_payload(transfer, batch);
        keep_error(transfer, receive_start(&envelope, &payload, &transfer->batches[batch]));
    }
    transfer->batches_posted = true;
}

/* Ends the receive of a batch if it is complete. */
static bool collect_batch(struct partitioned *transfer, int batch)
{
    struct request *receive = transfer->batches[batch];
    if (!receive || !request_is_complete(receive))
        return false;
    transfer->batches[batch] = NULL;
    keep_error(transfer, request_finish(receive, NULL));
    if (transfer->bounce_buffer && !transfer->error) {
        struct payload staged = batch_payload(transfer, batch);
        transfer->error = payload_write(&transfer->whole, staged.address - transfer->bounce_buffer,
                                        staged.address, staged.bytes);
    }
    return true;
}

static bool step_receive(struct task *task)
{
    struct partitioned *transfer = CONTAINER_OF(task, struct partitioned, task);
    if (!request_is_complete(transfer->setup_request))
        return false;
    bool has_progressed = !transfer->batches_posted;
    if (!transfer->batches_posted)
        post_batches(transfer);
    bool is_pending = false;
    for (int batch = 0; batch < transfer->setup.batches; batch++) {
        has_progressed |= collect_batch(transfer, batch);
        is_pending |= transfer->batches[batch] != NULL;
    }
    if (!is_pending) {
        task_stop(task);
        request_complete(transfer->request, MPI_SUCCESS);
    }
    return has_progressed;
}

static int start_receive(struct request *request)
{
    struct partitioned *transfer = request->subject;
    transfer->batches_posted = false;
    int error = await_producer(request);
    if (error)
        return error;
    if (transfer->envelope.rank == MPI_PROC_NULL)
        request_complete(request, MPI_SUCCESS);
    else
        task_start(&transfer->task);
    return MPI_SUCCESS;
}

static int report_receive(struct request *request, MPI_Status *status)
{
    const struct partitioned *transfer = request->subject;
    int source = transfer->envelope.rank;
    status_fill(status, source, source == MPI_PROC_NULL ? MPI_ANY_TAG : transfer->envelope.tag,
                transfer->error ? 0 : transfer->setup.bytes);
    return transfer->error;
}

int partitioned_arrived(struct request *request, int partition, int *flag)
{
    int error = request ? check_partition(request, &receive_class, partition) : MPI_SUCCESS;
    if (error)
        return request_blame(request, error);
    if (request && request->state == REQUEST_ACTIVE)
        engine_test();
    *flag = !request || request->state != REQUEST_ACTIVE;
    if (*flag)
        return MPI_SUCCESS;
    const struct partitioned *transfer = request->subject;
    int64_t bytes = transfer->whole.bytes / transfer->partitions;
    *flag = transfer->batches_posted && !transfer->error;
    for (int batch = 0; batch < transfer->setup.batches && *flag; batch++) {
        int64_t start = batch * transfer->setup.batch_bytes;
        bool overlaps =
            start < (partition + 1) * bytes && partition * bytes < start + transfer->setup.batch_bytes;
        if (overlaps || bytes == 0)
            *flag = !transfer->batches[batch];
    }
    return MPI_SUCCESS;
}

static int destroy(struct request *request)
{
    struct partitioned *transfer = request->subject;
    for (int batch = 0; batch < BATCH_LIMIT; batch++)
        request_abandon(transfer->batches[batch]);
    datatype_release(transfer->datatype);
    free(transfer->bounce_buffer);
    /* A pending setup message still needs its memory, and must match so that later ones stay in order. */
    message_abandon_with_memory(transfer->setup_request, transfer);
    return MPI_SUCCESS;
}

static const struct request_class send_class = {.noun = "a partitioned send",
                                                .start = start_send,
                                                .is_done = send_is_done,
                                                .report = report_send,
                                                .destroy = destroy,
                                                .must_complete = true};
static const struct request_class receive_class = {.noun = "a partitioned receive",
                                                   .start = start_receive,
                                                   .report = report_receive,
                                                   .destroy = destroy,
                                                   .must_complete = true};

/* A number that no other partitioned send of this process has. One is always free, since there cannot be as
 * many requests as numbers. */
static int take_stream(uint32_t *stream)
{
    while (!number_pool_take(&partitioned_streams, PARTITIONED_STREAM_LIMIT, stream)) {
        if (!number_pool_restart(&partitioned_streams, PARTITIONED_STREAM_LIMIT))
            return fail_no_memory("the tags of partitioned sends");
        const struct request *request;
        for (uint32_t index = 0; (request = object_next(OBJECT_REQUEST, &index));) {
            if (request->kind != REQUEST_COMPOUND || request->class != &send_class)
                continue;
            const struct partitioned *transfer = request->subject;
            number_pool_reserve(&partitioned_streams, transfer->setup.stream);
        }
    }
    return MPI_SUCCESS;
}

static int send_setup(struct partitioned *transfer, int64_t count)
{
    uint32_t stream;
    int error = take_stream(&stream);
    if (error)
        return error;
    int share = (int)(round_up(transfer->partitions, BATCH_LIMIT) / BATCH_LIMIT);
    transfer->partitions_per_batch = share;
    transfer->setup = (struct setup){.bytes = transfer->whole.bytes,
                                     .batch_bytes = share * count * transfer->datatype->size,
                                     .batches = (int32_t)(round_up(transfer->partitions, share) / share),
                                     .stream = (int32_t)stream};
    struct payload payload = payload_of_bytes(&transfer->setup, sizeof transfer->setup);
    if (transfer->envelope.rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    return send_start(&transfer->envelope, &payload, &transfer->setup_request);
}

static int receive_setup(struct partitioned *transfer)
{
    struct payload payload = payload_of_bytes(&transfer->setup, sizeof transfer->setup);
    transfer->task.step = step_receive;
    if (transfer->envelope.rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    return receive_start(&transfer->envelope, &payload, &transfer->setup_request);
}

static int create(const struct request_class *class, struct buffer buffer, int partitions,
                  const struct envelope *envelope, struct request **request)
{
    int64_t count = buffer.count;
    if (__builtin_mul_overflow(count, partitions, &buffer.count))
        return fail(MPI_ERR_COUNT, "%d partitions of %" PRId64 " elements are too many", partitions, count);
    int error = check_buffer(&buffer, buffer.datatype, "buf", "datatype");
    if (error)
        return error;
    struct partitioned *transfer = calloc(1, sizeof *transfer + partitions);
    error = transfer ? request_create(class, envelope->comm, transfer, request) : fail_no_memory("a request");
    if (error) {
        free(transfer);
        return error;
    }
    transfer->request = *request;
    transfer->envelope = *envelope;
    transfer->datatype = buffer.datatype;
    transfer->whole = payload_of(&buffer);
    transfer->partitions = partitions;
    datatype_retain(buffer.datatype);
    error = class == &send_class ? send_setup(transfer, count) : receive_setup(transfer);
    if (error) {
        request_destroy(*request);
        *request = NULL;
    }
    return error;
}

int partitioned_send_init(const void *address, int partitions, int64_t count, struct datatype *datatype,
                          int dest, int tag, struct comm *comm, struct request **request)
{
    return create(&send_class, (struct buffer){(char *)address, count, datatype}, partitions,
                  &(struct envelope){comm, LANE_PARTITIONED, dest, tag}, request);
}

int partitioned_receive_init(void *address, int partitions, int64_t count, struct datatype *datatype,
                             int source, int tag, struct comm *comm, struct request **request)
{
    return create(&receive_class, (struct buffer){address, count, datatype}, partitions,
                  &(struct envelope){comm, LANE_PARTITIONED, source, tag}, request);
}
