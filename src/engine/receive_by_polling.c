#include "engine/receive_by_polling.h"

#include "engine/callbacks.h"
#include "engine/progress.h"
#include "engine/receive_fast_path.h"

/* No older receive or message may be queued, and no checker may want to see the match. */
static bool may_bypass_queues(const struct envelope *envelope)
{
    const struct lane_queues *queues = &envelope->comm->lanes[envelope->lane];
    return !match_first(&queues->posted) && !match_first(&queues->unexpected) && !engine_callbacks.matching;
}

bool receive_by_polling(const struct envelope *envelope, const struct payload *payload, int *tag,
                        int64_t *bytes)
{
    struct peer *peer = envelope->rank < 0 ? NULL : envelope->comm->peers[envelope->rank];
    if (payload->bytes > POLLED_RECEIVE_LIMIT || payload->layout || !progress_may_poll_only(peer) ||
        !may_bypass_queues(envelope))
        return false;
    struct polled_receive receive = {envelope, payload, peer->packets_received, .bytes = *bytes};
    bool (*poll)(void) = peer->transport->poll;
    bool has_progressed = false;
    peer->polled_receive = &receive;
    progress.is_polling = true;
    for (int spin = 0; spin < FAST_PATH_SPINS && peer->packets_received == receive.position; spin++)
        has_progressed |= poll();
    progress.is_polling = false;
    peer->polled_receive = NULL;
    progress.has_changed |= has_progressed;
    *tag = receive.tag;
    *bytes = receive.bytes;
    return receive.is_complete;
}
