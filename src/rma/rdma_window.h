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

/* What each rank tells the others of its control block. */
struct control_key {
    uint64_t address;
    int32_t length; /* zero if the rank does without RDMA */
    int32_t accepts_atomics;
    char bytes[];
};

struct rdma_window {
    struct link link; /* once the window is gone */
    struct win *win;
    const struct remote_access *access;
    struct control_block *control;
    struct registration *registration; /* of the control block */
    struct control_key *own_key;
    char *keys; /* of all ranks */
    int64_t key_stride;
    struct directory directory;
    struct list queues;         /* to the ranks that this process has accessed; it only grows */
    struct timer failure_timer; /* see rdma_queue.c */
    struct list relays;         /* the atomics that other ranks have asked for, until they start */
    struct task relay_task;
};

static inline const struct control_key *control_key_of(const struct win *win, int rank)
{
    const struct rdma_window *rdma = win->rdma;
    return rank == win->rank ? rdma->own_key : (struct control_key *)(rdma->keys + rank * rdma->key_stride);
}

/* The word that a new window's accumulate lock has; see rdma_accumulate.c. */
uint64_t initial_accumulate_lock(bool allows_atomics);
