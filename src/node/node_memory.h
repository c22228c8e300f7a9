/* The memory that the ranks of a job on one host share.
 *
 * Every rank works out the same layout from the number of local ranks, and all zeros is a valid state, so
 * nobody initialises it and nobody waits for it. Pages cost memory only once they are touched.
 *
 *   header | a control block for each rank | the part of the shared-memory transport | heap
 */
#pragma once

#include <stdatomic.h>

#include "base/common_settings.h"
#include "boot/job.h"

enum { DIRECT_SENDERS = 63 };

enum { HEAP_GAP_LIMIT = 256 };

/* A free range of the heap, below `heap_used`. An unused entry has no length. */
struct heap_gap {
    _Atomic int64_t start;
    _Atomic int64_t length;
};

struct node_memory_header {
    _Alignas(2 * CACHE_LINE) _Atomic int64_t heap_used;
    _Atomic int32_t first_local_rank;          /* of the first to publish its settings, plus one */
    struct heap_gap heap_gaps[HEAP_GAP_LIMIT]; /* see heap_space.c */
};

/* What a rank publishes to the others of its host, and its doorbell. */
struct control_block {
    /* Written once, when the rank opens the node's memory: see single_copy.c. */
    _Alignas(2 * CACHE_LINE) _Atomic int32_t pid;
    uint64_t probe_address;
    _Atomic bool has_left;   /* it has closed its last session, and may exit */
    _Atomic bool is_watched; /* some rank wants to be woken when it does */
    _Atomic int32_t core;    /* one more than the CPU on which it last waited; seldom changes */
    struct common_settings settings;

    /* A hint that the rank is polling in a wait, and so will answer at once. Others seldom read it. */
    _Alignas(2 * CACHE_LINE) _Atomic bool is_waiting;
    _Atomic uint64_t awaited; /* see balancing_await */

    /* A bit for each of the rank's exchange buffers. It sets them, and the rank that returns one clears it.
     */
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t exchange_buffers_lent;

    _Alignas(2 * CACHE_LINE) _Atomic uint32_t sleep;
    /* A bit for each sender that has written since the last look. The top one stands for `more_senders`. */
    _Atomic uint64_t senders;
    _Atomic uint64_t more_senders[];
};

struct node_memory {
    char *base;
    struct control_block *own;
    int64_t control_block_size;
    char *transport_part; /* starts on a page */
    int64_t heap_offset;
};

extern INTERNAL struct node_memory node_memory;

int node_memory_open(int64_t transport_bytes);

/* Makes the file at least this long, and commits the last `committed` bytes. Never shrinks it. */
int node_memory_extend(int64_t length, int64_t committed);

static inline struct control_block *node_memory_control_block(int local_rank)
{
    return (struct control_block *)(node_memory.base + sizeof(struct node_memory_header) +
                                    local_rank * node_memory.control_block_size);
}
