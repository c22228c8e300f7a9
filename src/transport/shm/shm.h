/* The shared-memory transport, and what else the ranks of a job on one host can do with their node's memory.
 */
#pragma once

#include "transport/transport.h"

extern INTERNAL const struct transport shm_transport;

bool shm_poll(void);

/* Tells a peer that doesn't poll this process's ring that there is something in it. */
void shm_ring_doorbell(struct peer *peer);

/* Whether the process maps this process's node's memory. False for all others if shared memory is turned off.
 */
bool node_is_local(struct process process);

/* Wakes a local process if it sleeps. Call it after writing something that the process may wait for. */
void node_wake(struct process process);

/* Tells the local ranks that this one has stopped using MPI, after all that it sent, or has started again. */
void node_set_left(bool has_left);

/* Zeroed memory that any local process can map by its offset. It is committed at once, so a shortage is an
 * error here and not a signal later. Offsets are not zero. */
int node_heap_allocate(int64_t bytes, int64_t *offset);
int node_heap_map(int64_t offset, int64_t bytes, void **address);
void node_heap_unmap(void *address, int64_t bytes);

/* Returns the memory to the system. One process calls it, once, when no other will touch the memory again:
 * the same offset may soon be handed out anew. */
void node_heap_free(int64_t offset, int64_t bytes);

/* Whether the kernel lets this process copy to and from the peer's memory. */
bool single_copy_works(struct peer *peer);

/* Whether a long message from the peer comes sooner by a single copy than through the pool. In an
 * exchange, one is going the other way too. */
bool single_copy_pays(struct peer *peer, int64_t bytes, bool is_exchange);

/* False if the kernel refused, after which single_copy_works says so too. */
bool single_copy_read(struct peer *peer, void *local, uint64_t remote, int64_t bytes);
bool single_copy_write(struct peer *peer, const void *local, uint64_t remote, int64_t bytes);

/* Both ends of a long message may copy at once: the receiver opens the transfer and takes chunks from the
 * front, and the sender, if it has the time, takes them from the back. */
struct joint_copy {
    struct peer *peer;
    uint32_t token; /* the sender's request */
    char *local;
    uint64_t remote;
    int64_t bytes;
};

struct joint_copy_outcome {
    bool has_failed;
    bool sender_took_part;
};

void joint_copy_open(const struct joint_copy *transfer);

/* Each returns once no chunk is left to take. */
struct joint_copy_outcome joint_copy_pull(const struct joint_copy *transfer);
struct joint_copy_outcome joint_copy_push(const struct joint_copy *transfer);
