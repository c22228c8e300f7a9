#include "engine/transports.h"

#include "engine/peer.h"
#include "engine/protocol.h"
#include "engine/send_queue.h"
#include "engine/wait.h"
#include "net/callbacks.h"
#include "net/liveness.h"
#include "net/net.h"
#include "node/doorbell.h"
#include "node/node.h"
#include "node/watch.h"
#include "os/clock.h"
#include "transport/fabric/fabric.h"
#include "transport/ofi/ofi.h"
#include "transport/shm/shm.h"
#include "transport/tcp/tcp.h"
#include "transport/ucx/ucx.h"

/* In order of preference. */
static const struct transport *const transports[] = {&shm_transport, &fabric_transport, &tcp_transport};

#define FOR_EACH_TRANSPORT(each)                                                                             \
    for (const struct transport *const *each = transports; each < transports + LENGTH_OF(transports); each++)

static bool sleeps_in_epoll;

int transports_choose(struct peer *peer)
{
    FOR_EACH_TRANSPORT (transport) {
        if ((*transport)->attach(peer)) {
            peer->transport = *transport;
            return MPI_SUCCESS;
        }
    }
    return fail(MPI_ERR_OTHER, "no transport that DUNLIN_TRANSPORTS allows reaches rank %d",
                peer->process.rank);
}

/* The peer has a connection, so at least TCP takes it. */
static void choose_again(struct peer *peer)
{
    const struct transport *before = peer->transport;
    if (before)
        (void)transports_choose(peer);
    if (peer->transport != before)
        send_queue_reconsider_first(peer);
    engine_mark_changed();
}

const struct transport_callbacks transport_callbacks = {
    .peer_of = peer_of,
    .packet_arrived = packet_arrived,
    .packet_begin = packet_begin,
    .packet_continue = packet_continue,
    .packet_advance = packet_advance,
    .packet_sent = send_queue_complete_oldest,
    .choose_again = choose_again,
};

static void fail_process(struct process process, int error)
{
    peer_fail(peer_of_sender(process), error);
}

int transports_open(void)
{
    net_callbacks.process_lost = fail_process;
    fabric_libraries[0] = &ucx_library;
    fabric_libraries[1] = &ofi_library;
    int error = node_open(shm_lay_out());
    FOR_EACH_TRANSPORT (transport)
        error = error ? error : (*transport)->open();
    if (!error)
        error = net_open();
    return error ? error : node_check_settings();
}

/* The network transports have nothing to do until a descriptor is watched. */
bool transports_poll(void)
{
    bool has_progressed = shm_poll();
    if (unlikely(watch_is_any()))
        for (size_t index = 1; index < LENGTH_OF(transports); index++)
            has_progressed |= transports[index]->poll();
    if (unlikely(liveness_is_checked))
        liveness_poll();
    return has_progressed;
}

bool transports_has_left(const struct peer *peer)
{
    return peer->transport == &shm_transport ? shm_has_left(peer) : net_has_left(peer->process);
}

void transports_drop_dead(struct peer *peer)
{
    if (node_is_local(peer->process))
        shm_drop_dead(peer);
    else
        net_drop_dead(peer->process);
}

int64_t transports_prepare_sleep(void)
{
    int64_t shortest = liveness_prepare_sleep();
    FOR_EACH_TRANSPORT (transport)
        if ((*transport)->prepare_sleep)
            shortest = earlier(shortest, (*transport)->prepare_sleep());
    sleeps_in_epoll = watch_is_any();
    doorbell_announce_sleep(sleeps_in_epoll ? SLEEP_IN_EPOLL : SLEEP_ON_FUTEX);
    return shortest;
}

void transports_sleep(int64_t timeout)
{
    if (sleeps_in_epoll)
        watch_sleep(timeout);
    else
        doorbell_sleep(timeout);
}

void transports_wake_up(void)
{
    doorbell_announce_sleep(SLEEP_NOT);
    FOR_EACH_TRANSPORT (transport)
        if ((*transport)->wake_up)
            (*transport)->wake_up();
}
