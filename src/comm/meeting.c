/* All meetings share the queues of the rendezvous communicator, so a message's tag is a hash of the group and
 * the key. Meetings with the same of both follow one another, and their messages stay in order. Two others
 * that are under way in one process at once have one chance in two billion of sharing a tag.
 *
 * The algorithm is Bruck's: each member keeps the blocks from its own rank on, and doubles them every round.
 */
#include "comm/meeting.h"

#include <limits.h>
#include <stdlib.h>

#include "base/hash.h"
#include "comm/construct.h"
#include "comm/groups.h"
#include "engine/message.h"

/* A communicator over the group that borrows the id and the queues of the rendezvous communicator. */
static int open_venue(struct group *group, struct comm **venue)
{
    struct draft_ids unused;
    int error = comm_draft(false, venue, &unused);
    if (error)
        return error;
    object_retire(*venue);
    error = comm_set_groups(*venue, group, group);
    (*venue)->mailbox = comm_rendezvous();
    (*venue)->common_id = comm_own_id(comm_rendezvous());
    return error;
}

static int run_round(struct comm *venue, int tag, int64_t distance, char *blocks, int64_t bytes)
{
    int size = venue->size;
    int64_t length = minimum(distance, size - distance) * bytes;
    struct envelope from = {venue, LANE_SERVICE, (int)((venue->rank + distance) % size), tag};
    struct envelope to = {venue, LANE_SERVICE, (int)((venue->rank - distance + size) % size), tag};
    struct payload incoming = payload_of_bytes(blocks + distance * bytes, length);
    struct payload outgoing = payload_of_bytes(blocks, length);
    struct request *receive;
    struct request *send;
    int error = receive_start(&from, &incoming, &receive);
    if (error)
        return error;
    error = send_start(&to, &outgoing, &send);
    if (!error)
        error = request_finish(send, NULL);
    if (error)
        message_cancel(receive);
    return first_error(error, request_finish(receive, NULL));
}

int meeting_gather(struct group *group, uint64_t key, const void *own, void *all, int64_t bytes)
{
    char *blocks = malloc(group->size * bytes);
    if (!blocks)
        return fail_no_memory("the data of a communicator's members");
    memcpy(blocks, own, bytes);
    int tag = (int)(hash_combine(group_hash(group), key) & INT_MAX);
    struct comm *venue;
    int error = open_venue(group, &venue);
    for (int64_t distance = 1; distance < group->size && !error; distance *= 2)
        error = run_round(venue, tag, distance, blocks, bytes);
    if (!error) {
        int64_t before = group->rank * bytes;
        int64_t after = group->size * bytes - before;
        memcpy((char *)all + before, blocks, after);
        memcpy(all, blocks + after, before);
    }
    comm_discard(&venue);
    free(blocks);
    return error;
}
