/* MPI_Sendrecv and MPI_Sendrecv_replace, blocking and nonblocking. */
#include <stdlib.h>

#include "p2p/p2p.h"

struct exchange {
    struct request *send;
    struct request *receive;
    char *copy; /* of a buffer that is being replaced */
};

/* The send goes first, so that the peer gets it sooner. */
static int start(struct exchange *exchange, const struct buffer *outgoing, int dest, int send_tag,
                 const struct buffer *incoming, int source, int receive_tag, struct comm *comm)
{
    *exchange = (struct exchange){0};
    struct payload target = payload_of(incoming);
    struct payload data = outgoing ? payload_of(outgoing) : target;
    int error = MPI_SUCCESS;
    if (!outgoing && dest != MPI_PROC_NULL && source != MPI_PROC_NULL) {
        exchange->copy = malloc(data.bytes + 1);
        if (!exchange->copy)
            return fail_no_memory("a copy of the buffer");
        error = payload_read(&data, 0, exchange->copy, data.bytes);
        data = payload_of_bytes(exchange->copy, data.bytes);
    }
    if (!error)
        error = p2p_start_send(SEND_STANDARD, &(struct envelope){comm, LANE_USER, dest, send_tag}, &data,
                               &exchange->send);
    if (!error)
        error = p2p_start_receive(&(struct envelope){comm, LANE_USER, source, receive_tag}, &target,
                                  &exchange->receive);
    if (error) {
        request_finish(exchange->send, NULL);
        free(exchange->copy);
    }
    return error;
}

static int finish(struct exchange *exchange, MPI_Status *status)
{
    int receive_error = request_finish(exchange->receive, status);
    int send_error = request_finish(exchange->send, NULL);
    if (exchange->copy)
        free(exchange->copy);
    return first_error(receive_error, send_error);
}

/* For a short message to a peer that has no ring. True if it has left. */
static bool send_short(const struct buffer *outgoing, int dest, int tag, struct comm *comm)
{
    const struct peer *peer = dest == MPI_PROC_NULL ? NULL : comm->peers[dest];
    if (!peer || peer->ring_body_limit >= 0 || p2p_callbacks.start_send)
        return false;
    struct payload data = payload_of(outgoing);
    return data.bytes <= COPY_INLINE_LIMIT && !data.layout &&
           send_at_once(comm, LANE_USER, dest, tag, data.address, data.bytes);
}

int p2p_exchange(const struct buffer *outgoing, int dest, int send_tag, const struct buffer *incoming,
                 int source, int receive_tag, struct comm *comm, MPI_Status *status)
{
    if (send_short(outgoing ? outgoing : incoming, dest, send_tag, comm)) {
        struct payload target = payload_of(incoming);
        return p2p_receive_slowly(comm, source, receive_tag, status, &target);
    }
    struct exchange exchange;
    int error = start(&exchange, outgoing, dest, send_tag, incoming, source, receive_tag, comm);
    return error ? error : finish(&exchange, status);
}

static bool is_done(const struct request *request)
{
    const struct exchange *exchange = request->subject;
    return request_is_complete(exchange->receive) && request_is_complete(exchange->send);
}

static int report(struct request *request, MPI_Status *status)
{
    struct exchange *exchange = request->subject;
    int error = request_report(exchange->receive, status);
    return error ? error : request_report(exchange->send, NULL);
}

static int cancel(struct request *request)
{
    struct exchange *exchange = request->subject;
    int error = message_cancel(exchange->receive);
    return error || !exchange->send ? error : message_cancel(exchange->send);
}

static struct request *part(const struct request *request)
{
    const struct exchange *exchange = request->subject;
    return request_is_complete(exchange->send) ? exchange->receive : exchange->send;
}

static int destroy(struct request *request)
{
    struct exchange *exchange = request->subject;
    request_abandon(exchange->receive);
    message_abandon_with_memory(exchange->send, exchange->copy);
    free(exchange);
    return MPI_SUCCESS;
}

int p2p_iexchange(const struct buffer *outgoing, int dest, int send_tag, const struct buffer *incoming,
                  int source, int receive_tag, struct comm *comm, struct request **request)
{
    static const struct request_class class = {.noun = "a send and receive",
                                               .is_done = is_done,
                                               .report = report,
                                               .cancel = cancel,
                                               .part = part,
                                               .destroy = destroy};
    struct exchange *exchange = calloc(1, sizeof *exchange);
    int error = exchange ? request_create(&class, comm, exchange, request) : fail_no_memory("a request");
    if (error) {
        free(exchange);
        return error;
    }
    error = start(exchange, outgoing, dest, send_tag, incoming, source, receive_tag, comm);
    if (error) {
        *exchange = (struct exchange){0};
        request_destroy(*request);
        *request = NULL;
    }
    return error;
}
