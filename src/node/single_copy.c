#include "node/single_copy.h"

#include <unistd.h>

#include "base/settings.h"
#include "boot/boot.h"
#include "node/node_memory.h"
#include "os/other_process.h"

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
    process_admit_siblings();
    own_proof = proof_of(boot.local_rank);
    node_memory.own->probe_address = (uintptr_t)&own_proof;
    atomic_store_explicit(&node_memory.own->pid, getpid(), memory_order_release);
}

bool single_copy(int local_rank, bool is_write, char *local, uint64_t remote, int64_t bytes)
{
    pid_t pid = atomic_load_explicit(&node_memory_control_block(local_rank)->pid, memory_order_relaxed);
    for (int64_t done = 0; done < bytes;) {
        struct iovec here = {local + done, bytes - done};
        struct iovec there = {(void *)(uintptr_t)(remote + done), bytes - done};
        int64_t copied = process_copy(pid, is_write, &here, 1, there);
        if (copied <= 0)
            return false;
        done += copied;
    }
    return true;
}

enum single_copy_state single_copy_probe(int local_rank)
{
    const struct control_block *other = node_memory_control_block(local_rank);
    if (settings.single_copy == SINGLE_COPY_OFF)
        return SINGLE_COPY_REFUSED;
    if (!atomic_load_explicit(&other->pid, memory_order_acquire))
        return SINGLE_COPY_UNTRIED;
    uint64_t proof = 0;
    bool is_read = single_copy(local_rank, false, (char *)&proof, other->probe_address, sizeof proof);
    return is_read && proof == proof_of(local_rank) ? SINGLE_COPY_WORKS : SINGLE_COPY_REFUSED;
}
