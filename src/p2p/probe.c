/* Probes, and receives of the messages that matched probes claim. */
#include "engine/peer.h"
#include "engine/revocation.h"
#include "engine/wait.h"
#include "object/errhandler.h"
#include "p2p/p2p.h"

static int check_losses(const struct envelope *envelope)
{
    return unlikely(lost_peer_count > 0) ? comm_check_losses(envelope->comm, envelope->rank) : MPI_SUCCESS;
}

static bool is_probe_over(const struct wait *wait)
{
    return message_find(wait->subject) || check_losses(wait->subject) ||
           comm_lane_is_closed(wait->comm, LANE_USER);
}

static struct message *no_proc_message(void)
{
    return object_at(OBJECT_MESSAGE, MESSAGE_NO_PROC);
}

static void await_message(struct envelope *envelope)
{
    engine_wait(&(struct wait){.is_over = is_probe_over,
                               .subject = envelope,
                               .comm = envelope->comm,
                               .envelope = envelope,
                               .purpose = "for a message to probe"});
}

static int probe(struct envelope *envelope, int *flag, struct message **claimed, MPI_Status *status)
{
    if (!flag)
        await_message(envelope);
    else if (!message_find(envelope))
        engine_test();
    bool is_closed = comm_lane_is_closed(envelope->comm, LANE_USER);
    struct message *message = is_closed ? NULL : message_find(envelope);
    if (flag)
        *flag = message != NULL;
    if (!message)
        return is_closed ? comm_explain_closed_lane(envelope->comm) : check_losses(envelope);
    int source;
    int tag;
    int64_t bytes;
    message_describe(message, &source, &tag, &bytes);
    status_fill(status, source, tag, bytes);
    if (claimed) {
        message_claim(envelope, message);
        *claimed = message;
    }
    return MPI_SUCCESS;
}

static int probe_proc_null(int *flag, struct message **claimed, MPI_Status *status)
{
    if (flag)
        *flag = true;
    if (claimed)
        *claimed = no_proc_message();
    status_fill(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    return MPI_SUCCESS;
}

/* Another thread may free the communicator during the wait. */
int p2p_probe(int source, int tag, struct comm *comm, int *flag, struct message **claimed, MPI_Status *status)
{
    if (source == MPI_PROC_NULL)
        return probe_proc_null(flag, claimed, status);
    int error = probe(&(struct envelope){comm_retain(comm), LANE_USER, source, tag}, flag, claimed, status);
    comm_release(comm);
    return error;
}

int p2p_ireceive_message(const struct buffer *buffer, struct message **message, struct request **request)
{
    struct payload payload = payload_of(buffer);
    struct envelope proc_null = {comm_predefined(COMM_SELF), LANE_USER, MPI_PROC_NULL, MPI_ANY_TAG};
    int error = *message == no_proc_message() ? p2p_start_receive(&proc_null, &payload, request)
                                              : message_receive(*message, &payload, request);
    if (!error)
        *message = NULL;
    return error;
}

int p2p_receive_message(const struct buffer *buffer, struct message **message, MPI_Status *status)
{
    struct request *request;
    int error = p2p_ireceive_message(buffer, message, &request);
    if (error)
        return error;
    request_wait(request);
    if (request->error)
        errhandler_blame(&request->comm->owner);
    return request_finish(request, status);
}
