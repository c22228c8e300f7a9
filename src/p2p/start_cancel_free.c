/* Starting, cancelling and freeing requests. */
#include "engine/message.h"
#include "object/errhandler.h"
#include "p2p/wait_test.h"

int request_blame(const struct request *request, int error)
{
    if (request->kind == REQUEST_COMPOUND && request->class->owner)
        errhandler_blame(request->class->owner(request));
    else if (request->comm)
        errhandler_blame(&request->comm->owner);
    return error;
}

static int start(struct request *request)
{
    if (!request_is_persistent(request))
        return fail(MPI_ERR_REQUEST, "the request is not a persistent one");
    if (request->state != REQUEST_INACTIVE)
        return fail(MPI_ERR_REQUEST, "the request is %s that is still active", request->class->noun);
    request->state = REQUEST_ACTIVE;
    int error = request->class->start(request);
    if (error)
        request->state = REQUEST_INACTIVE;
    return error;
}

int requests_start(int count, const MPI_Request *handles)
{
    for (int index = 0; index < count; index++) {
        struct request *request;
        int error = check_request(handles[index], "request", &request);
        if (error)
            return error;
        error = start(request);
        if (error)
            return request_blame(request, error);
    }
    return MPI_SUCCESS;
}

static int cancel(struct request *request)
{
    if (request->kind != REQUEST_COMPOUND)
        return message_cancel(request);
    const struct request_class *class = request->class;
    if (request->state == REQUEST_INACTIVE)
        return fail(MPI_ERR_REQUEST, "the request is %s that was not started", class->noun);
    if (class->cancel)
        return class->cancel(request);
    return class->must_complete ? fail(MPI_ERR_REQUEST, "%s cannot be cancelled", class->noun) : MPI_SUCCESS;
}

int request_cancel(struct request *request)
{
    int error = cancel(request);
    return error ? request_blame(request, error) : MPI_SUCCESS;
}

int request_free(struct request **slot)
{
    struct request *request = *slot;
    if (request->kind == REQUEST_COMPOUND && request->class->must_complete &&
        request->state != REQUEST_INACTIVE && !request_is_complete(request))
        return request_blame(
            request,
            fail(MPI_ERR_REQUEST, "the request is %s, which must be completed first", request->class->noun));
    *slot = NULL;
    return request_abandon(request);
}
