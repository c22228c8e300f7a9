/* Persistent sends and receives: each start makes an ordinary one. */
#include <stdlib.h>

#include "p2p/p2p.h"

struct persistent {
    bool is_receive;
    enum send_mode mode;
    struct envelope envelope;
    struct payload payload;
    struct request *current; /* kept until the next start */
};

static int start(struct request *request)
{
    struct persistent *persistent = request->subject;
    request_abandon(persistent->current);
    persistent->current = NULL;
    int error = cuda_may_be_loaded() ? payload_await_producer(&persistent->payload) : MPI_SUCCESS;
    if (error)
        return error;
    if (persistent->is_receive)
        return p2p_start_receive(&persistent->envelope, &persistent->payload, &persistent->current);
    return p2p_start_send(persistent->mode, &persistent->envelope, &persistent->payload,
                          &persistent->current);
}

static struct request *current_of(const struct request *request)
{
    return ((struct persistent *)request->subject)->current;
}

static bool is_done(const struct request *request)
{
    return request_is_complete(current_of(request));
}

static int report(struct request *request, MPI_Status *status)
{
    return request_report(current_of(request), status);
}

static int cancel(struct request *request)
{
    return current_of(request) ? message_cancel(current_of(request)) : MPI_SUCCESS;
}

static int destroy(struct request *request)
{
    struct persistent *persistent = request->subject;
    request_abandon(persistent->current);
    if (persistent->payload.layout)
        datatype_release(persistent->payload.layout);
    free(persistent);
    return MPI_SUCCESS;
}

static int create(const struct persistent *model, struct request **request)
{
    static const struct request_class class = {.noun = "a persistent send or receive",
                                               .start = start,
                                               .is_done = is_done,
                                               .report = report,
                                               .cancel = cancel,
                                               .part = current_of,
                                               .destroy = destroy};
    struct persistent *persistent = malloc(sizeof *persistent);
    int error = persistent ? request_create(&class, model->envelope.comm, persistent, request)
                           : fail_no_memory("a request");
    if (error) {
        free(persistent);
        return error;
    }
    *persistent = *model;
    if (p2p_callbacks.keep_type)
        p2p_callbacks.keep_type(&persistent->payload);
    if (persistent->payload.layout)
        datatype_retain(persistent->payload.layout);
    return MPI_SUCCESS;
}

int p2p_send_init(enum send_mode mode, const struct buffer *buffer, int dest, int tag, struct comm *comm,
                  struct request **request)
{
    return create(&(struct persistent){.mode = mode,
                                       .envelope = {comm, LANE_USER, dest, tag},
                                       .payload = payload_of(buffer)},
                  request);
}

int p2p_receive_init(const struct buffer *buffer, int source, int tag, struct comm *comm,
                     struct request **request)
{
    return create(&(struct persistent){.is_receive = true,
                                       .envelope = {comm, LANE_USER, source, tag},
                                       .payload = payload_of(buffer)},
                  request);
}
