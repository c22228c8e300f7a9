#include "transport/shm/shm.h"

#include <stdlib.h>

#include "boot/boot.h"
#include "node/doorbell.h"
#include "node/node.h"
#include "transport/shm/channel.h"

/* By local rank. They last as long as the process. */
static struct channel **channels;

struct channel *channel_at(int local_rank)
{
    if (likely(channels[local_rank]))
        return channels[local_rank];
    struct peer *peer = transport_callbacks.peer_of((struct process){boot.job, boot.local_ranks[local_rank]});
    struct channel *channel = peer ? malloc(sizeof *channel) : NULL;
    if (!channel)
        return NULL;
    *channel = (struct channel){
        .reader = shm_ring(local_rank, boot.local_rank),
        .publish_at = shm_layout.ring_capacity / 4,
        .peer = peer,
        .local_rank = local_rank,
    };
    channels[local_rank] = channel;
    return channel;
}

static int shm_open_transport(void)
{
    channels = calloc(boot.local_size, sizeof(struct channel *));
    return channels ? MPI_SUCCESS : fail_no_memory("the table of local ranks");
}

static bool shm_attach(struct peer *peer)
{
    int local_rank = node_local_rank_of(peer->process);
    if (local_rank < 0)
        return false;
    peer->link = channel_at(local_rank);
    if (!peer->link)
        error_fatal("out of memory for a channel to rank %d", peer->process.rank);
    peer->ring.cursor = shm_ring(boot.local_rank, local_rank);
    peer->ring.limit = shm_layout.ring_capacity - CACHE_LINE;
    peer->ring_body_limit = shm_layout.ring_body_limit;
    return true;
}

/* It may have died between writing a record and ringing, and cannot give back the blocks lent to it. */
void shm_drop_dead(struct peer *peer)
{
    int local_rank = node_local_rank_of(peer->process);
    do {
        doorbell_ring(local_rank, boot.local_rank);
        shm_poll();
    } while (ring_peek(&channels[local_rank]->reader));
    if (peer->transport)
        atomic_store(&peer->ring.cursor.ring->read_position, peer->ring.cursor.position);
}

bool shm_has_left(const struct peer *peer)
{
    const struct channel *channel = peer->link;
    return node_has_left(channel->local_rank) && !ring_peek(&channel->reader);
}

const struct transport shm_transport = {
    .name = "shm",
    .eager_limit = INT64_C(64) * KIB,
    .segment_bytes = MIB,
    .send_depth = 1,
    .open = shm_open_transport,
    .attach = shm_attach,
    .send = shm_send,
    .poll = shm_poll,
    .prepare_sleep = shm_prepare_sleep,
    .wake_up = shm_wake_up,
    .remote_access = &shm_remote_access,
};
