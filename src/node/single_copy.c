/* Copies straight between the memory of two local processes, where the kernel allows it. */
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/settings.h"
#include "boot/boot.h"
#include "os/cpu_features.h"
#include "transport/shm/channel.h"
#include "transport/shm/shm.h"

/* A ring's `claims` is, from the top: the sender's token, and the chunks taken from the back and from the
 * front. */
enum { CLAIM_BITS = 19, CLAIM_MASK = (1 << CLAIM_BITS) - 1 };
enum { LEAST_WORTH_COPYING = 256 * KIB, LEAST_WHEN_OVERSUBSCRIBED = 16 * KIB };
enum { SMALLEST_CHUNK = 32 * KIB, USUAL_LARGEST_CHUNK = 512 * KIB, CHUNKS_WANTED = 4 };

typedef ssize_t copy_call(pid_t, const struct iovec *, unsigned long, const struct iovec *, unsigned long,
                          unsigned long);

/* A peer's pid may name another process here, even this one, so a peer proves itself by a value that no other
 * process has at that address. */
static uint64_t own_proof;

static uint64_t proof_of(int local_rank)
{
    return boot.job->id.words[0] + local_rank;
}

void single_copy_offer(void)
{
    if (boot.local_size == 1 || settings.single_copy == SINGLE_COPY_OFF)
        return;
    /* Under Yama, lets in the launcher's descendants. It fails, harmlessly, where Yama is off. */
    (void)prctl(PR_SET_PTRACER, getppid(), 0, 0, 0);
    own_proof = proof_of(boot.local_rank);
    node_memory.own->probe_address = (uintptr_t)&own_proof;
    atomic_store_explicit(&node_memory.own->pid, getpid(), memory_order_release);
}

static bool copy(copy_call *call, struct channel *channel, char *local, uint64_t remote, int64_t bytes)
{
    pid_t pid =
        atomic_load_explicit(&node_memory_control_block(channel->local_rank)->pid, memory_order_relaxed);
    for (int64_t done = 0; done < bytes;) {
        struct iovec here = {local + done, bytes - done};
        struct iovec there = {(void *)(uintptr_t)(remote + done), bytes - done};
        ssize_t copied = call(pid, &here, 1, &there, 1, 0);
        if (copied <= 0) {
            channel->single_copy = COPY_REFUSED;
            return false;
        }
        done += copied;
    }
    return true;
}

static void probe(struct channel *channel)
{
    const struct control_block *control_block = node_memory_control_block(channel->local_rank);
    if (!atomic_load_explicit(&control_block->pid, memory_order_acquire))
        return;
    uint64_t proof = 0;
    bool is_read =
        copy(process_vm_readv, channel, (char *)&proof, control_block->probe_address, sizeof proof);
    channel->single_copy = is_read && proof == proof_of(channel->local_rank) ? COPY_WORKS : COPY_REFUSED;
}

bool single_copy_works(struct peer *peer)
{
    if (peer->transport != &shm_transport || settings.single_copy == SINGLE_COPY_OFF)
        return false;
    struct channel *channel = peer->link;
    if (channel->single_copy == COPY_UNTRIED)
        probe(channel);
    return channel->single_copy == COPY_WORKS;
}

/* Two pipelined copies keep two cores busy and need no system call, but only if the sender is there to make
 * one. In an exchange it is about to be. */
bool single_copy_pays(struct peer *peer, int64_t bytes, bool is_exchange)
{
    if (bytes < (boot.is_oversubscribed ? LEAST_WHEN_OVERSUBSCRIBED : LEAST_WORTH_COPYING) ||
        !single_copy_works(peer))
        return false;
    const struct control_block *sender =
        node_memory_control_block(((struct channel *)peer->link)->local_rank);
    return boot.is_oversubscribed || !cpu_has(CPU_FAST_STRINGS) ||
           !(is_exchange || atomic_load_explicit(&sender->is_attentive, memory_order_relaxed));
}

bool single_copy_read(struct peer *peer, void *local, uint64_t remote, int64_t bytes)
{
    return copy(process_vm_readv, peer->link, local, remote, bytes);
}

bool single_copy_write(struct peer *peer, const void *local, uint64_t remote, int64_t bytes)
{
    return copy(process_vm_writev, peer->link, (char *)local, remote, bytes);
}

static int64_t chunk_size(int64_t bytes)
{
    int64_t size = minimum(maximum(bytes / CHUNKS_WANTED, SMALLEST_CHUNK), USUAL_LARGEST_CHUNK);
    return round_up(maximum(size, bytes / CLAIM_MASK + 1), BLOCK_SIZE);
}

static _Atomic uint64_t *incoming_claims(const struct joint_copy *transfer)
{
    const struct channel *channel = transfer->peer->link;
    return &channel->reader.ring->claims;
}

void joint_copy_open(const struct joint_copy *transfer)
{
    atomic_store(incoming_claims(transfer), (uint64_t)transfer->token << 2 * CLAIM_BITS);
}

/* Takes chunks until none is left, or the receiver has gone on to another transfer. After a failure it still
 * takes them, without copying, so that the transfer ends. */
static struct joint_copy_outcome take_chunks(const struct joint_copy *transfer, _Atomic uint64_t *word,
                                             bool is_sender)
{
    struct joint_copy_outcome outcome = {0};
    int64_t size = chunk_size(transfer->bytes);
    int64_t chunks = round_up(transfer->bytes, size) / size;
    uint64_t claims = atomic_load(word);
    while (claims >> 2 * CLAIM_BITS == transfer->token) {
        int64_t front = (int64_t)(claims & CLAIM_MASK);
        int64_t back = (int64_t)(claims >> CLAIM_BITS & CLAIM_MASK);
        outcome.sender_took_part |= back > 0;
        if (front + back == chunks)
            break;
        if (!atomic_compare_exchange_strong(word, &claims, claims + (is_sender ? 1 << CLAIM_BITS : 1)))
            continue;
        outcome.sender_took_part |= is_sender;
        int64_t offset = (is_sender ? chunks - 1 - back : front) * size;
        if (!outcome.has_failed)
            outcome.has_failed = !copy(is_sender ? process_vm_writev : process_vm_readv, transfer->peer->link,
                                       transfer->local + offset, transfer->remote + offset,
                                       minimum(size, transfer->bytes - offset));
        claims = atomic_load(word);
    }
    return outcome;
}

struct joint_copy_outcome joint_copy_pull(const struct joint_copy *transfer)
{
    return take_chunks(transfer, incoming_claims(transfer), false);
}

struct joint_copy_outcome joint_copy_push(const struct joint_copy *transfer)
{
    return take_chunks(transfer, &transfer->peer->ring.cursor.ring->claims, true);
}
