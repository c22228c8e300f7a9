#include "stream/operation.h"

#include <stdlib.h>

#include "base/assert.h"
#include "engine/wait.h"
#include "node/doorbell.h"
#include "object/errhandler.h"
#include "os/clock.h"
#include "p2p/p2p.h"

#define CONTEXT_CHECK_INTERVAL (100 * MILLISECOND)

static bool step(struct task *task);

static struct {
    struct list pending; /* the task runs while there are any */
    struct list started;
    struct list lost; /* the driver refused them halfway, so nothing tells when their buffers are free */
    _Atomic(struct stream_operation *) reached; /* the latest that a stream got to; pushed without the lock */
    struct task task;
    bool has_task;
} operations = {.task.step = step};

int stream_operation_create(enum stream_operation_kind kind, const struct envelope *envelope,
                            struct stream_operation **result)
{
    struct cuda_queue queue;
    int error = stream_find_queue(envelope->comm, &queue);
    if (error)
        return error;
    *result = malloc(sizeof **result);
    if (!*result)
        return fail_no_memory("an enqueued operation");
    **result = (struct stream_operation){
        .kind = kind, .function = caller.function, .queue = queue, .envelope = *envelope};
    comm_retain(envelope->comm);
    return MPI_SUCCESS;
}

static void release_comm(struct stream_operation *operation)
{
    if (operation->part)
        request_destroy(operation->part);
    if (operation->envelope.comm)
        comm_release(operation->envelope.comm);
    operation->part = NULL;
    operation->envelope.comm = NULL;
}

void stream_operation_destroy(struct stream_operation *operation)
{
    ASSERT(operation->state != ENQUEUED_STARTED);
    release_comm(operation);
    staging_close(&operation->outgoing);
    staging_close(&operation->incoming);
    free(operation);
}

/* A thread of the driver runs this, perhaps the only one for all streams. It must not block or call CUDA. */
static void mark_reached(void *argument)
{
    struct stream_operation *operation = argument;
    operation->next_reached = atomic_load(&operations.reached);
    while (!atomic_compare_exchange_weak(&operations.reached, &operation->next_reached, operation))
        continue;
    doorbell_wake_self();
}

static const struct staging *input_of(const struct stream_operation *operation)
{
    bool is_in_place = operation->kind == ENQUEUED_ALLREDUCE && !operation->outgoing.buffer.datatype;
    return is_in_place ? &operation->incoming : &operation->outgoing;
}

/* Until its stream gets to it, an operation may end other ranks' waits without any rank's doing. */
int stream_operation_enqueue(struct stream_operation *operation)
{
    const struct cuda_queue *queue = &operation->queue;
    staging_trim(queue);
    list_append(&operations.pending, &operation->link);
    outside_events++;
    if (!operations.has_task)
        task_start(&operations.task);
    operations.has_task = true;
    int error = staging_enqueue_layouts(&operation->outgoing, queue);
    if (!error)
        error = staging_enqueue_layouts(&operation->incoming, queue);
    if (!error)
        error = staging_enqueue_copy_to_host(input_of(operation), queue);
    if (!error)
        error = GPU_CALL_UNLOCKED(queue->gpu, cuLaunchHostFunc, queue->handle, mark_reached, operation);
    if (error) {
        outside_events--;
        list_remove(&operations.pending, &operation->link);
        list_append(&operations.lost, &operation->link);
        release_comm(operation);
    }
    return error;
}

/* The checks of --check are left out, since they look at the call that the thread is in. */
static int start_part(struct stream_operation *operation)
{
    const struct envelope *envelope = &operation->envelope;
    if (operation->kind == ENQUEUED_ALLREDUCE) {
        staging_fill_vector(input_of(operation));
        operation->part->state = REQUEST_ACTIVE;
        bool was_stream_ordered = is_stream_ordered;
        is_stream_ordered = true;
        int error = operation->part->class->start(operation->part);
        is_stream_ordered = was_stream_ordered;
        if (error)
            request_complete(operation->part, error);
        return error;
    }
    bool is_send = operation->kind == ENQUEUED_SEND;
    struct payload payload = staging_host_payload(is_send ? &operation->outgoing : &operation->incoming);
    if (!is_send)
        return p2p_start_receive(envelope, &payload, &operation->part);
    return envelope->rank == MPI_PROC_NULL ? MPI_SUCCESS : send_start(envelope, &payload, &operation->part);
}

static void start(struct stream_operation *operation)
{
    ASSERT(operation->state == ENQUEUED_AHEAD);
    outside_events--;
    operation->error = start_part(operation);
    operation->state = ENQUEUED_STARTED;
    list_append(&operations.started, &operation->started_link);
    if (operation->is_cancelled && operation->part)
        operation->error = message_cancel(operation->part);
}

static bool start_reached(void)
{
    if (!atomic_load(&operations.reached))
        return false;
    struct stream_operation *earliest = NULL;
    for (struct stream_operation *latest = atomic_exchange(&operations.reached, NULL), *before; latest;
         latest = before) {
        before = latest->next_reached;
        latest->next_reached = earliest;
        earliest = latest;
    }
    for (; earliest; earliest = earliest->next_reached)
        start(earliest);
    return true;
}

/* After most errors the pinned buffer holds what an earlier operation left there, and none of it is
 * delivered. */
static void finish(struct stream_operation *operation)
{
    struct request *part = operation->part;
    operation->part = NULL;
    operation->error = first_error(operation->error, request_finish(part, &operation->status));
    if (operation->kind == ENQUEUED_ALLREDUCE && !operation->error) {
        staging_empty_vector(&operation->incoming);
        operation->bytes_to_deliver = operation->incoming.payload.bytes;
    } else if (operation->kind == ENQUEUED_RECEIVE &&
               (!operation->error || operation->error == MPI_ERR_TRUNCATE)) {
        operation->bytes_to_deliver =
            minimum(abi_status_bytes(&operation->status), operation->incoming.payload.bytes);
    }
    staging_free_vector(&operation->outgoing);
    staging_free_vector(&operation->incoming);
    operation->state = ENQUEUED_DONE;
    list_remove(&operations.started, &operation->started_link);
    list_remove(&operations.pending, &operation->link);
    if (operation->on_done)
        operation->on_done(operation);
}

/* Only this task changes `started`, so the list holds still while an error handler runs. */
static bool step(struct task *task)
{
    bool has_progressed = start_reached();
    for (struct link *link = operations.started.first, *next; link; link = next) {
        struct stream_operation *operation = CONTAINER_OF(link, struct stream_operation, started_link);
        next = link->next;
        if (request_is_complete(operation->part)) {
            finish(operation);
            has_progressed = true;
        }
    }
    if (!operations.pending.first) {
        task_stop(task);
        operations.has_task = false;
    }
    return has_progressed;
}

int stream_operation_cancel(struct stream_operation *operation)
{
    if (operation->kind == ENQUEUED_ALLREDUCE)
        return MPI_SUCCESS;
    operation->is_cancelled = true;
    engine_mark_changed();
    return operation->state == ENQUEUED_STARTED && operation->part ? message_cancel(operation->part)
                                                                   : MPI_SUCCESS;
}

/* The explanation so far names the call of whichever thread made progress. */
static COLD void raise_error(const struct stream_operation *operation, bool has_status)
{
    char text[MPI_MAX_ERROR_STRING];
    const char *reason = error_reason(operation->error, text);
    bool is_secondary = error_is_secondary(operation->error);
    const char *current = caller.function;
    caller.function = operation->function;
    error_record(operation->error, "%s", reason);
    if (is_secondary)
        error_mark_secondary(operation->error);
    if (!errhandler_raise_in_background(&operation->envelope.comm->owner, operation->error) && !has_status)
        error_print("%s failed on its stream, and has no status to say so: %s", operation->function, reason);
    caller.function = current;
}

void stream_operation_report(struct stream_operation *operation, MPI_Status *status)
{
    ASSERT(operation->state == ENQUEUED_DONE);
    operation->status.MPI_ERROR = operation->error;
    if (status)
        *status = operation->status;
    if (operation->error)
        raise_error(operation, status);
    release_comm(operation);
}

struct scope {
    const struct comm *comm;
    const struct session *session;
};

static const struct stream_operation *first_awaited(const struct request *request)
{
    const struct scope *scope = request->subject;
    for (const struct link *link = operations.pending.first; link; link = link->next) {
        const struct stream_operation *operation = CONTAINER_OF(link, struct stream_operation, link);
        const struct comm *comm = operation->envelope.comm;
        if ((scope->comm ? comm == scope->comm : comm->session == scope->session) &&
            (operation->kind != ENQUEUED_RECEIVE || operation->state == ENQUEUED_AHEAD || operation->wait))
            return operation;
    }
    return NULL;
}

static struct request *first_awaited_part(const struct request *request)
{
    const struct stream_operation *operation = first_awaited(request);
    return operation && operation->state == ENQUEUED_STARTED ? operation->part : NULL;
}

static bool has_moved_on(const struct wait *wait)
{
    return first_awaited(wait->request) != wait->subject || (wait->deadline && clock_now() >= wait->deadline);
}

/* The driver runs no host function once a kernel has failed, and then gives that error for any stream. */
static int check_context(struct gpu *gpu)
{
    if (!gpu_enter(gpu))
        return MPI_ERR_OTHER;
    cuda_result result = cuda.cuStreamQuery(gpu->stream);
    return gpu_leave(gpu, "the work before an enqueued operation",
                     result == CUDA_NOT_READY ? CUDA_OK : result);
}

/* The request tells the deadlock detector what the wait is for. */
int stream_operations_await(const struct comm *comm, const struct session *session)
{
    static const struct request_class class = {.noun = "an enqueued operation", .part = first_awaited_part};
    if (!operations.pending.first)
        return MPI_SUCCESS;
    struct scope scope = {comm, session};
    struct request *request;
    int error = request_create(&class, NULL, &scope, &request);
    if (error)
        return error;
    for (const struct stream_operation *operation; !error && (operation = first_awaited(request));) {
        bool is_ahead = operation->state == ENQUEUED_AHEAD;
        error = is_ahead ? check_context(operation->queue.gpu) : MPI_SUCCESS;
        if (!error)
            engine_wait(&(struct wait){.is_over = has_moved_on,
                                       .subject = (void *)operation,
                                       .deadline = is_ahead ? clock_now() + CONTEXT_CHECK_INTERVAL : 0,
                                       .request = request});
    }
    request_destroy(request);
    return error;
}
