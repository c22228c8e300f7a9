/* Gets and puts on a local peer's memory, which the kernel copies. Each has ended when its call returns. */
#include "boot/boot.h"
#include "os/cpu_features.h"
#include "transport/shm/channel.h"

/* A ring's `claims` is, from the top: the sender's token, and the chunks taken from the back and from the
 * front. */
enum { CLAIM_BITS = 19, CLAIM_MASK = (1 << CLAIM_BITS) - 1 };
enum { LEAST_WORTH_COPYING = 256 * KIB, LEAST_WHEN_OVERSUBSCRIBED = 16 * KIB };
enum { SMALLEST_CHUNK = 32 * KIB, USUAL_LARGEST_CHUNK = 512 * KIB, CHUNKS_WANTED = 4 };

static bool reaches(struct peer *peer)
{
    struct channel *channel = peer->link;
    if (channel->single_copy == SINGLE_COPY_UNTRIED)
        channel->single_copy = single_copy_probe(channel->local_rank);
    return channel->single_copy == SINGLE_COPY_WORKS;
}

/* Two pipelined copies keep two cores busy and need no system call, but only if the sender is there to make
 * one. In an exchange it is about to be. */
static bool get_pays(struct peer *peer, int64_t bytes, bool is_exchange)
{
    if (bytes < (boot.is_oversubscribed ? LEAST_WHEN_OVERSUBSCRIBED : LEAST_WORTH_COPYING))
        return false;
    const struct control_block *sender =
        node_memory_control_block(((struct channel *)peer->link)->local_rank);
    return boot.is_oversubscribed || !cpu_has(CPU_FAST_STRINGS) ||
           !(is_exchange || atomic_load_explicit(&sender->is_waiting, memory_order_relaxed));
}

/* After one refusal the peer counts as out of reach. */
static bool copy(struct peer *peer, bool is_put, const struct remote_operation *operation, int64_t offset,
                 int64_t bytes)
{
    struct channel *channel = peer->link;
    if (single_copy(channel->local_rank, is_put, (char *)operation->local + offset,
                    operation->remote + offset, bytes))
        return true;
    channel->single_copy = SINGLE_COPY_REFUSED;
    return false;
}

static enum access_result get(struct peer *peer, struct remote_operation *operation)
{
    return copy(peer, false, operation, 0, operation->bytes) ? ACCESS_DONE : ACCESS_FAILED;
}

static enum access_result put(struct peer *peer, struct remote_operation *operation)
{
    return copy(peer, true, operation, 0, operation->bytes) ? ACCESS_DONE : ACCESS_FAILED;
}

static int64_t chunk_size(int64_t bytes)
{
    int64_t size = minimum(maximum(bytes / CHUNKS_WANTED, SMALLEST_CHUNK), USUAL_LARGEST_CHUNK);
    return round_up(maximum(size, bytes / CLAIM_MASK + 1), BLOCK_SIZE);
}

/* The word is in the ring from the message's sender to its receiver. */
static _Atomic uint64_t *claims_of(const struct peer *peer, bool is_sender)
{
    const struct channel *channel = peer->link;
    return &(is_sender ? peer->ring.cursor : channel->reader).ring->claims;
}

static void open_shared_get(struct peer *peer, uint32_t token)
{
    atomic_store(claims_of(peer, false), (uint64_t)token << 2 * CLAIM_BITS);
}

/* The receiver takes chunks from the front and the sender from the back, until none is left or the receiver
 * has gone on to another message. After a failure an end still takes them, without copying, so that the get
 * ends. */
static struct shared_get_result work_on_shared_get(struct peer *peer, uint32_t token,
                                                   const struct remote_operation *operation, bool is_sender)
{
    struct shared_get_result result = {0};
    _Atomic uint64_t *word = claims_of(peer, is_sender);
    int64_t size = chunk_size(operation->bytes);
    int64_t chunks = round_up(operation->bytes, size) / size;
    uint64_t claims = atomic_load(word);
    while (claims >> 2 * CLAIM_BITS == token) {
        int64_t front = (int64_t)(claims & CLAIM_MASK);
        int64_t back = (int64_t)(claims >> CLAIM_BITS & CLAIM_MASK);
        result.sender_took_part |= back > 0;
        if (front + back == chunks)
            break;
        if (!atomic_compare_exchange_strong(word, &claims, claims + (is_sender ? 1 << CLAIM_BITS : 1)))
            continue;
        result.sender_took_part |= is_sender;
        int64_t offset = (is_sender ? chunks - 1 - back : front) * size;
        if (!result.has_failed)
            result.has_failed =
                !copy(peer, is_sender, operation, offset, minimum(size, operation->bytes - offset));
        claims = atomic_load(word);
    }
    return result;
}

const struct remote_access shm_remote_access = {
    .reaches = reaches,
    .get_pays = get_pays,
    .get = get,
    .put = put,
    .open_shared_get = open_shared_get,
    .work_on_shared_get = work_on_shared_get,
};
