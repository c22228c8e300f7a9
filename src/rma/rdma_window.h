/* What the files of rdma.h share: a window's state, and the control block that other ranks access. */
#pragma once

#include "node/timer.h"
#include "rma/rdma.h"
#include "rma/rdma_directory.h"

/* Only the card's atomics touch the first three words. */
struct control_block {
    uint64_t lock;            /* see rdma_lock.c */
    uint64_t waiters_lock;    /* likewise */
    uint64_t accumulate_lock; /* see rdma_accumulate.c */
    union region_record_space directory;

    /* Three arrays follow, each with an entry for every rank. The other two are bytes, and are described in
     * rdma_directory.h. */
    uint32_t waiters[];
};

static inline int64_t readers_offset(const struct win *win)
{
    return (int64_t)(sizeof(struct control_block) + win->size * sizeof(uint32_t));
}

static inline int64_t stale_marks_offset(const struct win *win)
{
    return readers_offset(win) + win->size;
}

static inline int64_t control_block_bytes(const struct win *win)
{
    return stale_marks_offset(win) + win->size;
}

/* What each rank tells the others. A length is zero if there is no such key. */
struct rank_keys {
    uint64_t control_address;
    int16_t control_length;
    int16_t memory_length;
    int32_t accepts_atomics;
    char bytes[]; /* the two keys, in that order */
};

struct rdma_window {
    struct link link; /* once the window is gone */
    const struct remote_access *access;
    bool is_in_software;           /* so it is used only where it is faster than messages */
    struct control_block *control; /* NULL if the window needs none */
    struct registration *control_registration;
    struct registration *memory_registration;
    struct rank_keys *own_keys;
    char *keys; /* of all ranks */
    int64_t key_stride;
    struct directory directory;
    struct list queues;         /* to the ranks that this process has accessed; it only grows */
    int64_t deferred_bytes;     /* see rdma_batch.c */
    struct timer failure_timer; /* see rdma_queue.c */
    struct list relays;         /* the atomics that other ranks have asked for, until they start */
    struct task relay_task;
};

static inline const struct rank_keys *keys_of(const struct win *win, int rank)
{
    const struct rdma_window *rdma = win->rdma;
    return rank == win->rank ? rdma->own_keys : (struct rank_keys *)(rdma->keys + rank * rdma->key_stride);
}

/* From this length on, a library's put or get in software is faster than packets, which it copies more. */
enum { LEAST_IN_SOFTWARE = 8 * KIB };

/* NULL unless the memory can be registered, with a key of at most KEY_LIMIT bytes. */
struct registration *rdma_register(const struct win *win, void *base, int64_t size);

/* Accepts NULL. */
void rdma_deregister(const struct win *win, struct registration *registration);

/* The word that a new window's accumulate lock has; see rdma_accumulate.c. */
uint64_t initial_accumulate_lock(bool allows_atomics);
