#include "transport/transport.h"

#include "engine/liveness.h"
#include "node/doorbell.h"
#include "node/watch.h"
#include "os/system.h"
#include "transport/shm/shm.h"
#include "transport/tcp/tcp.h"
#include "transport/ucx/ucx.h"

/* In order of preference. Shared memory comes first: it also carries what a process sends to itself, and
 * holds the word that a process sleeps on. */
static const struct transport *const transports[] = {&shm_transport, &ucx_transport, &tcp_transport};

#define FOR_EACH_TRANSPORT(each)                                                                             \
    for (const struct transport *const *each = transports; each < transports + LENGTH_OF(transports); each++)

static bool sleeps_in_epoll;

int transports_open(void)
{
    FOR_EACH_TRANSPORT (transport) {
        int error = (*transport)->open();
        if (error)
            return error;
    }
    return liveness_start();
}

/* The other transports have nothing to do until they watch a descriptor. */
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

void transports_hear(struct peer *peer, const struct header *header, const void *body)
{
    FOR_EACH_TRANSPORT (transport)
        if ((*transport)->hear)
            (*transport)->hear(peer, header, body);
}

bool transports_are_flushed(bool is_last)
{
    if (is_last && !liveness_may_leave())
        return false;
    FOR_EACH_TRANSPORT (transport)
        if ((*transport)->is_flushed && !(*transport)->is_flushed(is_last))
            return false;
    return true;
}

bool transports_has_left(const struct peer *peer)
{
    FOR_EACH_TRANSPORT (transport)
        if ((*transport)->has_left && (*transport)->has_left(peer))
            return true;
    return false;
}

void transports_forget(struct peer *peer)
{
    FOR_EACH_TRANSPORT (transport)
        if ((*transport)->forget)
            (*transport)->forget(peer);
}

void transports_drop_dead(struct peer *peer)
{
    FOR_EACH_TRANSPORT (transport)
        if ((*transport)->drop_dead)
            (*transport)->drop_dead(peer);
}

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

int64_t transports_prepare_sleep(void)
{
    int64_t shortest = liveness_prepare_sleep();
    FOR_EACH_TRANSPORT (transport) {
        int64_t timeout = (*transport)->prepare_sleep ? (*transport)->prepare_sleep() : FOREVER;
        if (timeout != FOREVER && (shortest == FOREVER || timeout < shortest))
            shortest = timeout;
    }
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
