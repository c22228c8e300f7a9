#include "engine/request.h"

#include <stdlib.h>

#include "engine/peer.h"
#include "engine/protocol.h"
#include "engine/receive_fast_path.h"
#include "engine/wait.h"

struct counters counters;
struct request *request_already_complete;

int request_prepare(void)
{
    static const struct request_class finished = {.noun = "a completed operation"};
    int error = request_create(&finished, NULL, NULL, &request_already_complete);
    if (!error)
        request_already_complete->state = REQUEST_COMPLETE;
    return error;
}

int request_create(const struct request_class *class, struct comm *comm, void *subject,
                   struct request **result)
{
    struct request *request = object_take(OBJECT_REQUEST, sizeof *request);
    if (!request)
        return fail_no_memory("a request");
    request->kind = REQUEST_COMPOUND;
    request->state = class->start ? REQUEST_INACTIVE : REQUEST_ACTIVE;
    request->flags = 0;
    request->error = MPI_SUCCESS;
    request->comm = comm ? comm_retain(comm) : NULL;
    request->class = class;
    request->subject = subject;
    *result = request;
    return MPI_SUCCESS;
}

int request_destroy(struct request *request)
{
    if (request == request_already_complete)
        return MPI_SUCCESS;
    if (request->kind == REQUEST_SEND || request->kind == REQUEST_RECEIVE) {
        if (request->flags & REQUEST_OWNS_PAYLOAD)
            free(request->payload.address);
        request_give_back(request);
        return MPI_SUCCESS;
    }
    int error = MPI_SUCCESS;
    if (request->kind == REQUEST_PACKET)
        free(request->body.address);
    else if (request->class->destroy)
        error = request->class->destroy(request);
    struct comm *comm = request->comm;
    object_destroy(request);
    if (comm)
        comm_release(comm);
    return error;
}

int request_abandon(struct request *request)
{
    if (!request)
        return MPI_SUCCESS;
    if (request->state == REQUEST_COMPLETE || request->state == REQUEST_INACTIVE ||
        (request->state == REQUEST_ACTIVE && request->class->is_done))
        return request_destroy(request);
    request->flags |= REQUEST_ABANDONED;
    object_retire(request);
    return MPI_SUCCESS;
}

void message_abandon_with_memory(struct request *request, void *memory)
{
    if (request && memory)
        request->flags |= REQUEST_OWNS_PAYLOAD;
    else
        free(memory);
    request_abandon(request);
}

static bool is_over(const struct wait *wait)
{
    return request_is_complete(wait->request);
}

void request_wait(struct request *request)
{
    if (request_is_complete(request))
        return;
    if (request->state == REQUEST_POSTED && (receive_fast_path_posted(request) || engine_poll_for(request)))
        return;
    engine_wait(&(struct wait){.is_over = is_over, .comm = request->comm, .request = request});
}

int request_report(struct request *request, MPI_Status *status)
{
    if (request && request->state == REQUEST_COMPLETE && request->error == MPIX_ERR_PROC_FAILED_PENDING)
        request->error = MPI_SUCCESS;
    if (request && request->kind == REQUEST_RECEIVE && !(request->flags & REQUEST_CANCELLED)) {
        status_fill(status, request->entry.source, request->entry.tag, request->payload.bytes);
        return request->error;
    }
    status_fill_empty(status);
    if (!request)
        return MPI_SUCCESS;
    if (status && request->flags & REQUEST_CANCELLED)
        abi_status_set_cancelled(status, true);
    if (request->kind == REQUEST_COMPOUND && request->class->report)
        return request->class->report(request, status);
    return request->error;
}

int request_finish(struct request *request, MPI_Status *status)
{
    request_wait(request);
    if (request && request_is_plain_receive(request)) {
        request_finish_plain_receive(request, status);
        return MPI_SUCCESS;
    }
    if (request && request->state == REQUEST_POSTED)
        receive_withdraw(request, comm_check_losses(request->comm, MPI_ANY_SOURCE));
    int error = request_report(request, status);
    int destroy_error = request ? request_destroy(request) : MPI_SUCCESS;
    return first_error(error, destroy_error);
}
