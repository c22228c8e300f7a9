/* Gets and puts on a local peer's memory, which the kernel copies. Each has ended when its call returns. */
#include "boot/boot.h"
#include "transport/shm/channel.h"

enum { LEAST_WORTH_COPYING = 256 * KIB, LEAST_WHEN_OVERSUBSCRIBED = 16 * KIB };

static enum reach reach(struct peer *peer)
{
    struct channel *channel = peer->link;
    if (channel->single_copy == SINGLE_COPY_UNTRIED)
        channel->single_copy = single_copy_probe(channel->local_rank);
    return channel->single_copy == SINGLE_COPY_WORKS ? REACH_NOW : REACH_NEVER;
}

/* Two pipelined copies keep two cores busy and need no system call, but only if the sender is there to make
 * one. In an exchange it is about to be. */
static bool get_pays(struct peer *peer, int64_t bytes, bool is_exchange)
{
    if (bytes < (boot.is_oversubscribed ? LEAST_WHEN_OVERSUBSCRIBED : LEAST_WORTH_COPYING))
        return false;
    const struct control_block *sender =
        node_memory_control_block(((struct channel *)peer->link)->local_rank);
    return boot.is_oversubscribed ||
           !(is_exchange || atomic_load_explicit(&sender->is_waiting, memory_order_relaxed));
}

/* After one refusal the peer counts as out of reach. */
static enum access_result copy(struct peer *peer, bool is_put, const struct remote_operation *operation)
{
    struct channel *channel = peer->link;
    if (single_copy(channel->local_rank, is_put, operation->local, operation->remote, operation->bytes))
        return ACCESS_DONE;
    channel->single_copy = SINGLE_COPY_REFUSED;
    return ACCESS_FAILED;
}

static enum access_result get(struct peer *peer, struct remote_operation *operation)
{
    return copy(peer, false, operation);
}

static enum access_result put(struct peer *peer, struct remote_operation *operation)
{
    return copy(peer, true, operation);
}

const struct remote_access shm_remote_access = {
    .reach = reach,
    .get_pays = get_pays,
    .get = get,
    .put = put,
};
