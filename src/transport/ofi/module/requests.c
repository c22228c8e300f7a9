/* The life of a request. It is posted at once if the provider has room, and otherwise waits in the queue of
 * its peer alone. */
#include <stdlib.h>

#include "transport/ofi/module/endpoint.h"

static struct link *spare;
static int posted; /* to all peers */

static struct request *request_at(struct link *link)
{
    return link ? CONTAINER_OF(link, struct request, link) : NULL;
}

struct request *request_make(struct fabric_handle *handle, ssize_t (*post)(struct request *request))
{
    struct request *request = spare ? request_at(spare) : malloc(sizeof *request);
    if (!request)
        return NULL;
    if (spare)
        spare = spare->next;
    *request = (struct request){.handle = handle, .post = post};
    return request;
}

static void recycle(struct request *request)
{
    if (request->is_held || !request->has_ended)
        return;
    request->link.next = spare;
    spare = &request->link;
}

static void end_alone(struct request *request, const char *failure)
{
    list_remove(&request->handle->requests, &request->link);
    if (request->buffer)
        buffer_give_back(request->buffer);
    free(request->spilled);
    request->failure = failure;
    request->has_ended = request->is_released = true;
    recycle(request);
}

/* A message that is lost leaves a gap, and a put that was released has no one else to tell. */
static void end(struct request *request, const char *failure)
{
    struct fabric_handle *handle = request->handle;
    if (failure && (!request->is_held || request->is_released || !request->complete))
        handle_fail(handle, failure);
    end_alone(request, failure);
    for (struct request *oldest; (oldest = request_at(handle->requests.first)) && !oldest->post;)
        end_alone(oldest, handle->failure);
}

/* A peer may always have one, so peers that take nothing cannot use up the limit. */
static bool has_room(const struct fabric_handle *handle)
{
    return handle->posted < ofi.peer_limit && (posted < ofi.queue_limit || handle->posted == 0);
}

bool may_post(const struct fabric_handle *handle)
{
    return !handle->is_waiting && !handle->failure && has_room(handle);
}

static void count_posted(const struct request *request, int change)
{
    posted += change;
    request->handle->posted += change;
    request->handle->posted_directly += request->is_direct ? change : 0;
}

static void enqueue(struct request *request)
{
    list_append(&request->handle->queue, &request->queued);
    handle_set_waiting(request->handle, true);
}

/* For any result but -FI_EAGAIN. */
static void take_result(struct request *request, ssize_t result)
{
    if (result == 0)
        count_posted(request, 1);
    else
        end(request, fi_strerror((int)-result));
}

struct fabric_operation request_start(struct request *request)
{
    struct fabric_handle *handle = request->handle;
    list_append(&handle->requests, &request->link);
    request->is_held = true;
    if (unlikely(handle->failure)) {
        end(request, handle->failure);
    } else if (request->post) {
        ssize_t result = may_post(handle) ? request->post(request) : -FI_EAGAIN;
        if (result == -FI_EAGAIN)
            enqueue(request);
        else
            take_result(request, result);
    }
    struct fabric_operation operation = {.request = request};
    is_done(&operation);
    return operation;
}

void request_complete(struct request *request, const char *failure)
{
    struct fabric_handle *handle = request->handle;
    count_posted(request, -1);
    handle->retry_at = 0;
    failure = failure ? failure : handle->failure;
    if (!failure && request->complete && request->complete(request))
        enqueue(request);
    else
        end(request, failure);
    handle_collect(handle);
}

static struct request *first_queued(const struct fabric_handle *handle)
{
    return handle->queue.first ? CONTAINER_OF(handle->queue.first, struct request, queued) : NULL;
}

bool requests_post_queued(struct fabric_handle *handle)
{
    bool has_posted = false;
    for (struct request *first; (first = first_queued(handle)) && !handle->failure && has_room(handle);) {
        ssize_t result = first->post(first);
        if (result == -FI_EAGAIN)
            break;
        list_remove(&handle->queue, &first->queued);
        take_result(first, result);
        has_posted = true;
    }
    return has_posted;
}

/* A flush ends with the last request before it. */
void requests_fail(struct fabric_handle *handle, bool even_posted)
{
    for (struct request *first; (first = first_queued(handle));) {
        list_remove(&handle->queue, &first->queued);
        end(first, handle->failure);
    }
    for (struct request *oldest; even_posted && (oldest = request_at(handle->requests.first));) {
        count_posted(oldest, -1);
        end(oldest, handle->failure);
    }
}

bool is_done(struct fabric_operation *operation)
{
    const struct request *request = operation->request;
    if (!request)
        return true;
    if (!request->is_released)
        return false;
    operation->failure = request->failure;
    abandon(operation);
    return true;
}

void abandon(struct fabric_operation *operation)
{
    struct request *request = operation->request;
    if (request) {
        request->is_held = false;
        recycle(request);
    }
    operation->request = NULL;
}
