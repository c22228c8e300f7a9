#include "stream/enqueue.h"

#include "coll/algorithms/collectives.h"
#include "coll/schedule/reduction.h"
#include "object/argument_checks.h"
#include "object/errhandler.h"
#include "p2p/wait_test.h"
#include "stream/stream_wait.h"

/* Requests. The program may also complete one on the host, with MPI_Wait and its kin, or free it. */

static bool is_done(const struct request *request)
{
    const struct stream_operation *operation = request->subject;
    return operation->state == ENQUEUED_DONE;
}

/* No stream waits for this operation, so its data reaches the GPU as that of any receive does. */
static void deliver(struct stream_operation *operation)
{
    const struct staging *incoming = &operation->incoming;
    if (incoming->pinned && operation->bytes_to_deliver > 0)
        operation->error = first_error(operation->error,
                                       payload_write(&incoming->payload, 0, incoming->pinned->buffer->address,
                                                     operation->bytes_to_deliver));
    operation->bytes_to_deliver = 0;
}

static int report(struct request *request, MPI_Status *status)
{
    struct stream_operation *operation = request->subject;
    deliver(operation);
    operation->is_reported = true;
    if (status) {
        operation->status.MPI_ERROR = status->MPI_ERROR;
        *status = operation->status;
    }
    return operation->error;
}

static void finish_freed(struct stream_operation *operation)
{
    deliver(operation);
    if (!operation->is_reported)
        stream_operation_report(operation, NULL);
    stream_operation_destroy(operation);
}

/* A request whose operation went to a wait has no subject. */
static int destroy(struct request *request)
{
    struct stream_operation *operation = request->subject;
    if (operation && operation->state == ENQUEUED_DONE)
        finish_freed(operation);
    else if (operation)
        operation->on_done = finish_freed;
    return MPI_SUCCESS;
}

static int cancel(struct request *request)
{
    return stream_operation_cancel(request->subject);
}

static struct request *part(const struct request *request)
{
    const struct stream_operation *operation = request->subject;
    return operation->part;
}

static const struct request_class enqueued_class = {.noun = "an enqueued operation",
                                                    .is_done = is_done,
                                                    .report = report,
                                                    .cancel = cancel,
                                                    .destroy = destroy,
                                                    .part = part};

static void destroy_request_alone(struct request *request)
{
    request->subject = NULL;
    request_destroy(request);
}

/* Enqueuing. All memory is taken before anything goes on the stream, so a lack of it leaves nothing behind.
 */

static int submit_with_request(struct stream_operation *operation, struct request **result)
{
    struct request *request;
    int error = request_create(&enqueued_class, operation->envelope.comm, operation, &request);
    if (error) {
        stream_operation_destroy(operation);
        return error;
    }
    error = stream_operation_enqueue(operation);
    if (error)
        destroy_request_alone(request);
    else
        *result = request;
    return error;
}

static int submit_with_wait(struct stream_operation *operation, MPI_Status *status)
{
    struct stream_wait *wait;
    int error = stream_wait_create(&operation->queue, 1, &wait);
    if (error) {
        stream_operation_destroy(operation);
        return error;
    }
    error = stream_operation_enqueue(operation);
    if (error) {
        stream_wait_destroy(wait);
        return error;
    }
    stream_wait_add(wait, operation, status);
    return stream_wait_enqueue(wait);
}

static int check_message_buffer(struct buffer *buffer, MPI_Datatype handle)
{
    struct datatype *datatype;
    int error = check_element_type(handle, "datatype", buffer->count, &datatype);
    is_stream_ordered = true;
    if (!error)
        error = check_buffer(buffer, datatype, "buf", "datatype");
    is_stream_ordered = false;
    return error;
}

static int enqueue_message(enum stream_operation_kind kind, struct buffer buffer, MPI_Datatype datatype,
                           const struct envelope *envelope, MPI_Status *status, struct request **request)
{
    struct stream_operation *operation;
    stream_waits_collect();
    int error = check_message_buffer(&buffer, datatype);
    if (!error)
        error = stream_operation_create(kind, envelope, &operation);
    if (error)
        return error;
    error = staging_open(kind == ENQUEUED_SEND ? &operation->outgoing : &operation->incoming, &buffer,
                         &operation->queue);
    if (error) {
        stream_operation_destroy(operation);
        return error;
    }
    return request ? submit_with_request(operation, request) : submit_with_wait(operation, status);
}

int enqueue_send(const void *address, int64_t count, MPI_Datatype datatype, int dest, int tag,
                 struct comm *comm, struct request **request)
{
    return enqueue_message(ENQUEUED_SEND, (struct buffer){(char *)address, count, NULL}, datatype,
                           &(struct envelope){comm, LANE_USER, dest, tag}, NULL, request);
}

int enqueue_receive(void *address, int64_t count, MPI_Datatype datatype, int source, int tag,
                    struct comm *comm, MPI_Status *status, struct request **request)
{
    return enqueue_message(ENQUEUED_RECEIVE, (struct buffer){address, count, NULL}, datatype,
                           &(struct envelope){comm, LANE_USER, source, tag}, status, request);
}

static int open_vector(struct staging *staging, const struct buffer *buffer, const struct cuda_queue *queue,
                       char **vector)
{
    int error = staging_open(staging, buffer, queue);
    return error ? error : staging_make_vector(staging, vector);
}

/* A persistent collective gets its tag now, so it is in the order of the calls on all ranks, wherever their
 * streams are and whatever other collectives the communicator has. */
static int prepare_allreduce(struct stream_operation *operation, const struct reduction *reduction)
{
    struct buffer input = {(char *)reduction->input, reduction->input_count, reduction->datatype};
    struct buffer output = {reduction->output, reduction->output_count, reduction->datatype};
    char *host_input = MPI_IN_PLACE;
    char *host_output;
    int error = open_vector(&operation->incoming, &output, &operation->queue, &host_output);
    if (!error && input.address != output.address)
        error = open_vector(&operation->outgoing, &input, &operation->queue, &host_input);
    if (error)
        return error;
    is_stream_ordered = true;
    error = coll_allreduce(host_input, host_output, output.count, output.datatype, reduction->op,
                           operation->envelope.comm, &(struct form){FORM_PERSISTENT, &operation->part});
    is_stream_ordered = false;
    return error;
}

int enqueue_allreduce(const void *input, void *output, int64_t count, struct datatype *datatype,
                      struct op *op, struct comm *comm)
{
    struct reduction reduction = {input, count, output, count, datatype, op};
    struct stream_operation *operation;
    stream_waits_collect();
    is_stream_ordered = true;
    int error = check_any_reduction(&reduction, !comm_is_inter(comm));
    is_stream_ordered = false;
    if (!error)
        error = stream_operation_create(ENQUEUED_ALLREDUCE, &(struct envelope){.comm = comm}, &operation);
    if (error)
        return error;
    error = prepare_allreduce(operation, &reduction);
    if (error) {
        stream_operation_destroy(operation);
        return error;
    }
    return submit_with_wait(operation, NULL);
}

/* Waiting */

/* `*request` is NULL for MPI_REQUEST_NULL. */
static int find_enqueued(MPI_Request handle, struct request **request)
{
    *request = NULL;
    int error = handle == MPI_REQUEST_NULL ? MPI_SUCCESS : check_request(handle, "request", request);
    if (error || !*request || ((*request)->kind == REQUEST_COMPOUND && (*request)->class == &enqueued_class))
        return error;
    return request_blame(
        *request, fail(MPI_ERR_REQUEST,
                       "a stream can wait only for a request of MPIX_Isend_enqueue or MPIX_Irecv_enqueue"));
}

/* One wait serves the request at `*index` and those after it, as far as they have its stream. */
static int wait_on_one_stream(int count, MPI_Request *handles, MPI_Status *statuses, int *index)
{
    struct comm *comm = comm_retain(request_from_handle(handles[*index])->comm);
    struct cuda_queue queue;
    struct stream_wait *wait;
    int error = stream_find_queue(comm, &queue);
    if (!error)
        error = stream_wait_create(&queue, count - *index, &wait);
    for (; !error && *index < count; ++*index) {
        struct request *request = request_from_handle(handles[*index]);
        if (!request && handles[*index] == MPI_REQUEST_NULL)
            continue;
        if (!request || request->comm->stream != comm->stream)
            break;
        stream_wait_add(wait, request->subject, statuses ? &statuses[*index] : NULL);
        destroy_request_alone(request);
        handles[*index] = MPI_REQUEST_NULL;
    }
    if (!error)
        error = stream_wait_enqueue(wait);
    if (error)
        errhandler_blame(&comm->owner);
    comm_release(comm);
    return error;
}

/* The second loop checks again, since a request that is in the array twice has gone by then. */
int enqueue_wait(int count, MPI_Request *handles, MPI_Status *statuses)
{
    struct request *request;
    int error = MPI_SUCCESS;
    stream_waits_collect();
    for (int index = 0; index < count && !error; index++) {
        error = find_enqueued(handles[index], &request);
        if (!error && !request && statuses) {
            status_fill_empty(&statuses[index]);
            statuses[index].MPI_ERROR = MPI_SUCCESS;
        }
    }
    for (int index = 0; index < count && !error;) {
        error = find_enqueued(handles[index], &request);
        if (!error && request)
            error = wait_on_one_stream(count, handles, statuses, &index);
        else
            index++;
    }
    return error;
}
