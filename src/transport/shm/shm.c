#include "transport/shm/shm.h"

#include <stdlib.h>

#include "boot/boot.h"
#include "node/doorbell.h"
#include "transport/shm/channel.h"

/* By place. They last as long as the process. */
static struct channel **channels;

struct channel *channel_at(int place)
{
    if (likely(channels[place]))
        return channels[place];
    struct peer *peer = peer_of((struct process){boot.job, boot.local_ranks[place]});
    struct channel *channel = peer ? malloc(sizeof *channel) : NULL;
    if (!channel)
        return NULL;
    *channel = (struct channel){
        .reader = segment_ring(place, boot.local_rank),
        .publish_at = segment.ring_capacity / 4,
        .peer = peer,
        .place = place,
    };
    channels[place] = channel;
    return channel;
}

/* Each rank compares itself with the first, so all agree or one fails, and none waits. */
static int compare_settings(void)
{
    struct segment_header *header = (struct segment_header *)segment.base;
    int32_t first = 0;
    char conflict[CONFLICT_TEXT_LIMIT];
    segment.own->settings = common_settings_own();
    if (atomic_compare_exchange_strong(&header->first_place, &first, boot.local_rank + 1) ||
        !common_settings_conflict(&segment_station(first - 1)->settings, OF_THIS_JOB_AND_HOST, boot.rank,
                                  conflict))
        return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER, "rank %d %s", boot.local_ranks[first - 1], conflict);
}

static int shm_open_transport(void)
{
    int error = segment_open();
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

static bool shm_adopt(struct peer *peer)
{
    int place = segment_place_of(peer->process);
    if (place < 0)
        return false;
    peer->link = channel_at(place);
    if (!peer->link)
        error_fatal("out of memory for a channel to rank %d", peer->process.rank);
    peer->ring.cursor = segment_ring(boot.local_rank, place);
    peer->ring.limit = segment.ring_capacity - CACHE_LINE;
    peer->ring_body_limit = segment.ring_body_limit;
    return true;
}

/* It may have died between writing a record and ringing, and cannot give back the blocks lent to it. */
static void shm_sever(struct peer *peer)
{
    int place = segment_place_of(peer->process);
    if (place < 0)
        return;
    do {
        doorbell_ring(place, boot.local_rank);
        shm_poll();
    } while (ring_peek(&channels[place]->reader));
    if (peer->transport)
        atomic_store(&peer->ring.cursor.ring->read_position, peer->ring.cursor.position);
}

/* Each side writes its flag before it reads the other's, so one of them sees both. */
static bool shm_has_left(const struct peer *peer)
{
    if (peer->transport != &shm_transport)
        return false;
    const struct channel *channel = peer->link;
    struct station *station = segment_station(channel->place);
    if (!atomic_load(&station->is_missed))
        atomic_store(&station->is_missed, true);
    return atomic_load(&station->has_left) && !ring_peek(&channel->reader);
}

void shm_set_left(bool has_left)
{
    atomic_store(&segment.own->has_left, has_left);
    if (has_left && atomic_load(&segment.own->is_missed))
        for (int place = 0; place < boot.local_size; place++)
            doorbell_wake(place);
}

bool shm_is_local(struct process process)
{
    return segment_place_of(process) >= 0;
}

void shm_wake(struct process process)
{
    doorbell_wake(segment_place_of(process));
}

const struct transport shm_transport = {
    .name = "shm",
    .eager_limit = INT64_C(64) * KIB,
    .open = shm_open_transport,
    .adopt = shm_adopt,
    .send = shm_send,
    .poll = shm_poll,
    .has_left = shm_has_left,
    .sever = shm_sever,
    .drowse = shm_drowse,
    .rouse = shm_rouse,
};
