#include "transport/shm/shm.h"

#include <stdlib.h>

#include "boot/boot.h"
#include "node/doorbell.h"
#include "transport/shm/channel.h"

/* By local rank. They last as long as the process. */
static struct channel **channels;

struct channel *channel_at(int local_rank)
{
    if (likely(channels[local_rank]))
        return channels[local_rank];
    struct peer *peer = peer_of((struct process){boot.job, boot.local_ranks[local_rank]});
    struct channel *channel = peer ? malloc(sizeof *channel) : NULL;
    if (!channel)
        return NULL;
    *channel = (struct channel){
        .reader = node_memory_ring(local_rank, boot.local_rank),
        .publish_at = node_memory.ring_capacity / 4,
        .peer = peer,
        .local_rank = local_rank,
    };
    channels[local_rank] = channel;
    return channel;
}

/* Each rank compares itself with the first, so all agree or one fails, and none waits. */
static int compare_settings(void)
{
    struct node_memory_header *header = (struct node_memory_header *)node_memory.base;
    int32_t first = 0;
    char conflict[CONFLICT_TEXT_LIMIT];
    node_memory.own->settings = common_settings_own();
    if (atomic_compare_exchange_strong(&header->first_local_rank, &first, boot.local_rank + 1) ||
        !common_settings_conflict(&node_memory_control_block(first - 1)->settings, OF_THIS_JOB_AND_HOST,
                                  boot.rank, conflict))
        return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER, "rank %d %s", boot.local_ranks[first - 1], conflict);
}

static int shm_open_transport(void)
{
    int error = node_memory_open();
    if (!error)
        error = compare_settings();
    if (error)
        return error;
    channels = calloc(boot.local_size, sizeof(struct channel *));
    if (!channels)
        return fail_no_memory("the table of local ranks");
    single_copy_offer();
    return MPI_SUCCESS;
}

static bool shm_attach(struct peer *peer)
{
    int local_rank = node_local_rank_of(peer->process);
    if (local_rank < 0)
        return false;
    peer->link = channel_at(local_rank);
    if (!peer->link)
        error_fatal("out of memory for a channel to rank %d", peer->process.rank);
    peer->ring.cursor = node_memory_ring(boot.local_rank, local_rank);
    peer->ring.limit = node_memory.ring_capacity - CACHE_LINE;
    peer->ring_body_limit = node_memory.ring_body_limit;
    return true;
}

/* It may have died between writing a record and ringing, and cannot give back the blocks lent to it. */
static void shm_drop_dead(struct peer *peer)
{
    int local_rank = node_local_rank_of(peer->process);
    if (local_rank < 0)
        return;
    do {
        doorbell_ring(local_rank, boot.local_rank);
        shm_poll();
    } while (ring_peek(&channels[local_rank]->reader));
    if (peer->transport)
        atomic_store(&peer->ring.cursor.ring->read_position, peer->ring.cursor.position);
}

/* Each side writes its flag before it reads the other's, so one of them sees both. */
static bool shm_has_left(const struct peer *peer)
{
    if (peer->transport != &shm_transport)
        return false;
    const struct channel *channel = peer->link;
    struct control_block *control_block = node_memory_control_block(channel->local_rank);
    if (!atomic_load(&control_block->is_missed))
        atomic_store(&control_block->is_missed, true);
    return atomic_load(&control_block->has_left) && !ring_peek(&channel->reader);
}

void node_set_left(bool has_left)
{
    atomic_store(&node_memory.own->has_left, has_left);
    if (has_left && atomic_load(&node_memory.own->is_missed))
        for (int local_rank = 0; local_rank < boot.local_size; local_rank++)
            doorbell_wake(local_rank);
}

bool node_is_local(struct process process)
{
    return node_local_rank_of(process) >= 0;
}

void node_wake(struct process process)
{
    doorbell_wake(node_local_rank_of(process));
}

const struct transport shm_transport = {
    .name = "shm",
    .eager_limit = INT64_C(64) * KIB,
    .open = shm_open_transport,
    .attach = shm_attach,
    .send = shm_send,
    .poll = shm_poll,
    .has_left = shm_has_left,
    .drop_dead = shm_drop_dead,
    .prepare_sleep = shm_prepare_sleep,
    .wake_up = shm_wake_up,
};
