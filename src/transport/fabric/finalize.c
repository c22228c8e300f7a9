/* How a process leaves the fabric without losing a message, and without looking dead.
 *
 * When it finalizes, it sends DONE to each peer, in order with its packets. That stands until it sends
 * something else, as it does when it opens another session. A failure of the endpoint is then no death.
 *
 * It may exit once the provider has flushed. But a flush in software needs the peer to poll, and not every
 * provider notices a peer that has exited. So where the peer may be gone, the flush gets only so long.
 */
#include "boot/boot.h"
#include "os/large_stack.h"
#include "transport/fabric/endpoint.h"

/* The first is for DONE alone. The second is for packets that the peer had not received when it finalized: it
 * needs them only if it has opened another session, whose start this process then hears of in that time. */
#define SHORT_LINGER (20 * MILLISECOND)
#define LONG_LINGER SECOND

void fabric_take_done(struct fabric_endpoint *endpoint, uint64_t received)
{
    struct finalization *finalization = &endpoint->finalization;
    finalization->leave_at = 0;
    if (received == RESUMED)
        return;
    finalization->received_done = endpoint->received;
    finalization->acknowledged = received;
}

bool fabric_is_drained(const struct fabric_endpoint *endpoint)
{
    return !endpoint->may_deliver || fabric_has_received_done(endpoint);
}

static void send_notice(struct fabric_endpoint *endpoint, uint64_t received)
{
    struct finalization *finalization = &endpoint->finalization;
    struct label label = {endpoint->other_id, (uint32_t)endpoint->sent, .received = received};
    if (endpoint->sent != finalization->sent_notice)
        finalization->sent_packet = endpoint->sent;
    finalization->sent_notice = ++endpoint->sent;
    fabric_send_copy(endpoint, &label, LABEL_DONE, NULL, 0);
}

static int send_done(void *argument)
{
    struct fabric_endpoint *endpoint = argument;
    struct finalization *finalization = &endpoint->finalization;
    send_notice(endpoint, endpoint->received);
    finalization->sent_done = endpoint->sent;
    finalization->leave_at = 0;
    provider->abandon(&finalization->flush);
    finalization->flush =
        provider->start_access(endpoint->handle, &(struct fabric_access){.kind = FABRIC_FLUSH});
    return 0;
}

/* A peer that has this side's answer may open the connection at any time. */
static bool is_expected_to_send(const struct fabric_endpoint *endpoint)
{
    const struct connection *connection = endpoint->connection;
    if (!endpoint->handle || endpoint->failure[0] || connection->state == CONNECTION_FINISHED)
        return false;
    return connection->has_stream ? endpoint->is_attached || endpoint->is_switching : endpoint->has_answered;
}

static bool has_lingered(struct fabric_endpoint *endpoint)
{
    struct finalization *finalization = &endpoint->finalization;
    bool is_owed =
        finalization->sent_packet > FIRST_COUNT && finalization->sent_packet > finalization->acknowledged;
    int64_t now = clock_now();
    if (!finalization->leave_at)
        finalization->leave_at = now + (is_owed ? LONG_LINGER : SHORT_LINGER);
    return now >= finalization->leave_at;
}

/* A flush that fails has met a peer that is gone. A process of another job that has said so on the stream
 * wants nothing more. */
static bool flush(struct fabric_endpoint *endpoint)
{
    const struct connection *connection = endpoint->connection;
    if (!is_expected_to_send(endpoint) ||
        (connection->process.job != boot.job && connection->frames.has_received_done))
        return true;
    if (!fabric_has_sent_done(endpoint))
        large_stack_call(send_done, endpoint);
    if (provider->is_done(&endpoint->finalization.flush))
        return true;
    return (!endpoint->is_attached || fabric_has_received_done(endpoint)) && has_lingered(endpoint);
}

/* It goes endpoint by endpoint: UCX's flush of a whole worker waits for ever for a peer that has left its
 * shared memory, and over tcp not even until the bytes have left the host. */
bool fabric_flush_for_exit(void)
{
    bool are_flushed = true;
    struct fabric_endpoint *endpoint;
    for (uint32_t slot = 0; (endpoint = fabric_endpoint_next(&slot));)
        are_flushed &= flush(endpoint);
    return are_flushed;
}

void fabric_resume(void)
{
    struct fabric_endpoint *endpoint;
    for (uint32_t slot = 0; (endpoint = fabric_endpoint_next(&slot));)
        if (fabric_has_sent_done(endpoint) && is_expected_to_send(endpoint))
            send_notice(endpoint, RESUMED);
}
