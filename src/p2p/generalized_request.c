#include "p2p/generalized_request.h"

#include <stdlib.h>

#include "base/library_lock.h"
#include "engine/wait.h"

struct generalized {
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *release;
    MPI_Grequest_cancel_function *cancel;
    void *state;
};

static int end_callback(struct caller outer, int code, const char *name)
{
    callback_end(outer);
    return code ? fail(code, "a generalized request's %s function returned the error %d", name, code)
                : MPI_SUCCESS;
}

static int report(struct request *request, MPI_Status *status)
{
    const struct generalized *generalized = request->subject;
    MPI_Status unwanted = {0};
    if (!generalized->query)
        return MPI_SUCCESS;
    struct caller outer = callback_begin();
    return end_callback(outer, generalized->query(generalized->state, status ? status : &unwanted), "query");
}

static int cancel(struct request *request)
{
    const struct generalized *generalized = request->subject;
    bool is_complete = request->state == REQUEST_COMPLETE;
    if (!generalized->cancel)
        return MPI_SUCCESS;
    struct caller outer = callback_begin();
    return end_callback(outer, generalized->cancel(generalized->state, is_complete), "cancel");
}

static int destroy(struct request *request)
{
    struct generalized generalized = *(struct generalized *)request->subject;
    free(request->subject);
    if (!generalized.release)
        return MPI_SUCCESS;
    struct caller outer = callback_begin();
    return end_callback(outer, generalized.release(generalized.state), "free");
}

static const struct request_class class = {
    .noun = "a generalized request", .report = report, .cancel = cancel, .destroy = destroy};

int generalized_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                      MPI_Grequest_cancel_function *cancel_function, void *state, struct request **request)
{
    struct generalized *generalized = malloc(sizeof *generalized);
    if (!generalized)
        return fail_no_memory("a request");
    *generalized = (struct generalized){query, release, cancel_function, state};
    int error = request_create(&class, NULL, generalized, request);
    if (error)
        free(generalized);
    else
        outside_events++;
    return error;
}

int generalized_complete(MPI_Request handle)
{
    struct request *request = object_find_any(OBJECT_REQUEST, abi_index(OBJECT_REQUEST, (uintptr_t)handle));
    if (!request || request->kind != REQUEST_COMPOUND || request->class != &class)
        return fail(MPI_ERR_REQUEST, "request is not a generalized request");
    if (request->state == REQUEST_COMPLETE)
        return fail(MPI_ERR_REQUEST, "the request was completed before");
    request->state = REQUEST_COMPLETE;
    outside_events--;
    return request->flags & REQUEST_ABANDONED ? request_destroy(request) : MPI_SUCCESS;
}
