/* Sends and receives that miss the fast paths of p2p.h. */
#include "p2p/p2p.h"

#include "engine/receive_by_polling.h"
#include "engine/revocation.h"

struct p2p_callbacks p2p_callbacks;

/* A death or a revocation is reported when the request completes, and not by the call that starts it. */
static COLD int defer_failure(struct comm *comm, int error, struct request **request)
{
    if (error != MPIX_ERR_PROC_FAILED && error != MPIX_ERR_REVOKED)
        return error;
    *request = request_take(REQUEST_SEND, comm, LANE_USER, &(struct payload){0});
    if (!*request)
        return error;
    request_complete(*request, error);
    return MPI_SUCCESS;
}

int p2p_start_send(enum send_mode mode, const struct envelope *envelope, const struct payload *payload,
                   struct request **request)
{
    *request = NULL;
    int error = envelope->rank == MPI_PROC_NULL ? comm_check_lane(envelope->comm, LANE_USER)
                : unlikely(p2p_callbacks.start_send)
                    ? p2p_callbacks.start_send(mode, envelope, payload, request)
                    : p2p_start_unchecked_send(mode, envelope, payload, request);
    return unlikely(error) ? defer_failure(envelope->comm, error, request) : MPI_SUCCESS;
}

int p2p_send_slowly(enum send_mode mode, struct comm *comm, int dest, int tag, const struct payload *payload,
                    struct request **request)
{
    struct request *send;
    int error = p2p_start_send(mode, &(struct envelope){comm, LANE_USER, dest, tag}, payload, &send);
    if (error)
        return error;
    if (!request)
        return request_finish(send, NULL);
    *request = send ? send : request_already_complete;
    return MPI_SUCCESS;
}

int p2p_start_receive(const struct envelope *envelope, const struct payload *payload, struct request **result)
{
    if (envelope->rank != MPI_PROC_NULL)
        return receive_start(envelope, payload, result);
    struct request *request = request_take(REQUEST_RECEIVE, envelope->comm, LANE_USER, &(struct payload){0});
    if (!request)
        return fail_no_memory("a request");
    request_complete(request, comm_check_lane(envelope->comm, LANE_USER));
    request->entry.source = MPI_PROC_NULL;
    request->entry.tag = MPI_ANY_TAG;
    *result = request;
    return MPI_SUCCESS;
}

int p2p_receive_slowly(struct comm *comm, int source, int tag, MPI_Status *status,
                       const struct payload *payload)
{
    struct envelope envelope = {comm, LANE_USER, source, tag};
    int64_t bytes = 0;
    if (receive_by_polling(&envelope, payload, &tag, &bytes)) {
        status_fill(status, source, tag, bytes);
        return MPI_SUCCESS;
    }
    struct request *request;
    int error = p2p_start_receive(&envelope, payload, &request);
    return error ? error : request_finish(request, status);
}
