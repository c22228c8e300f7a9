#include "transport/tcp/tcp.h"

#include "base/error.h"
#include "net/listener.h"
#include "os/clock.h"
#include "transport/tcp/coalescing.h"
#include "transport/tcp/polling.h"
#include "transport/tcp/write_packet.h"

/* A packet that was cut short starts again, should there be another connection. */
static void closed(struct connection *connection)
{
    struct peer *peer = connection->process.job->peers[connection->process.rank];
    burst_end();
    polling_remove(connection);
    if (peer && connection->state != CONNECTION_OPEN)
        peer->transmission.progress = 0;
}

static void packet_arrived(struct process sender, const struct header *header, const void *body,
                           int64_t length)
{
    transport_callbacks.packet_arrived(peer_of_sender(sender), header, body, length);
}

static void packet_begin(struct process sender, const struct header *header, int64_t length)
{
    transport_callbacks.packet_begin(peer_of_sender(sender), header, length);
}

static void packet_continue(struct process sender, const void *piece, int64_t bytes)
{
    transport_callbacks.packet_continue(peer_of_sender(sender), piece, bytes);
}

static void packet_advance(struct process sender, int64_t bytes)
{
    transport_callbacks.packet_advance(peer_of_sender(sender), bytes);
}

static struct iovec direct_target(struct process sender)
{
    const struct reception *reception = &peer_of_sender(sender)->reception;
    int64_t room = reception->target.bytes - reception->position;
    if (reception->target.layout || room <= 0)
        return (struct iovec){0};
    return (struct iovec){reception->target.address + reception->position, room};
}

static int tcp_open(void)
{
    static const struct stream_transport calls = {.opened = polling_add,
                                                  .closed = closed,
                                                  .is_ready = polling_mark_ready,
                                                  .packet_arrived = packet_arrived,
                                                  .packet_begin = packet_begin,
                                                  .packet_continue = packet_continue,
                                                  .packet_advance = packet_advance,
                                                  .direct_target = direct_target};
    net_callbacks.stream = &calls;
    return MPI_SUCCESS;
}

/* Only the handshake shows whether a fabric reaches the peer, so until then every peer is this transport's.
 */
static bool tcp_attach(struct peer *peer)
{
    if (listener_start() != MPI_SUCCESS)
        return false;
    peer->link = connection_of(peer->process);
    if (!peer->link)
        error_fatal("out of memory for a connection to rank %d", peer->process.rank);
    return true;
}

/* A packet that is partly written is finished, even if a fabric has taken over. Packets for a rank that has
 * finalized and exited vanish, as they do in shared memory. */
static bool send_on(struct connection *connection, struct transmission *transmission)
{
    struct frames *frames = &connection->frames;
    if (unlikely(connection->state != CONNECTION_OPEN)) {
        connection_connect(connection);
        return connection->state == CONNECTION_FINISHED;
    }
    if (unlikely(connection->carrier == CARRIER_FABRIC))
        return frames->is_writing && write_packet(frames, transmission);
    burst_extend(frames);
    return !connection->has_sent_leave && write_packet(frames, transmission);
}

static enum send_result tcp_send(struct peer *peer)
{
    bool is_sent = send_on(peer->link, &peer->transmission);
    polling_expect(peer->link);
    return is_sent ? SEND_DONE : SEND_BLOCKED;
}

static int64_t tcp_prepare_sleep(void)
{
    polling_set_sleeping(true);
    return FOREVER;
}

static void tcp_wake_up(void)
{
    polling_set_sleeping(false);
}

/* The kernel's buffer holds what is in flight, so each packet is done once it is written. */
const struct transport tcp_transport = {
    .name = "tcp",
    .eager_limit = 128 * KIB,
    .segment_bytes = MIB,
    .send_depth = 1,
    .open = tcp_open,
    .attach = tcp_attach,
    .send = tcp_send,
    .poll = polling_run,
    .prepare_sleep = tcp_prepare_sleep,
    .wake_up = tcp_wake_up,
};
