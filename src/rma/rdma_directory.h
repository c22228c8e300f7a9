/* The memory that a rank has attached to a dynamic window, with its keys. Origins read that with gets, and
 * cache it. Any other window has one region, whose key came when the window was made.
 *
 * The control block has a record that describes a log, with a record for each attach and detach. An origin
 * that misses an address reads what is new to it. A full log is rewritten with the attached regions alone,
 * under a new generation. Each record has a checksum, so a reader that meets a writer notices, and takes no
 * lock.
 *
 * A cached key must not outlive its detach, and asking would cost each operation a round trip. So an origin
 * sets its byte among the rank's readers before it reads. A detach clears those bytes, and puts a stale mark
 * into the control block of each of those origins, which look at it before each operation.
 */
#pragma once

#include "rma/window.h"

struct rdma_queue;

enum { KEY_LIMIT = 480 };

struct region_record {
    uint32_t checksum; /* of the rest, and of the record's place in the log */
    uint32_t generation;
    uint64_t start;
    int64_t bytes;      /* in a log, zero for a detach */
    int64_t key_length; /* zero if the memory is not registered */
    /* The key follows, padded to a multiple of 8 bytes. */
};

union region_record_space {
    struct region_record record;
    char room[sizeof(struct region_record) + KEY_LIMIT];
};

/* The owner's side. */
struct directory {
    struct regions attached; /* those that the log lists; each has its registration, or NULL */
    int64_t attached_record_bytes;
    struct region_log *log;
    int64_t log_length;
    uint32_t generation;
};

/* Memory of another rank. */
struct remote_region {
    int references;
    uint64_t start;
    int64_t bytes;
    const struct remote_access *access;
    struct remote_key *key; /* opened at its first use */
    int64_t key_length;
    char packed_key[];
};

/* The origin's side. */
struct directory_cache {
    struct remote_region *latest; /* retained; its key is open */
    struct regions regions;
    struct remote_region *log;
    int64_t log_position;
    uint32_t generation;
    bool is_current; /* unless there is a stale mark */
    bool is_being_read;
};

void directory_close(struct win *win);

/* The registered region that has all these bytes, with its key open, or NULL. It may wait for the card, and
 * lasts until the next wait unless it is retained. */
struct remote_region *directory_find(struct rdma_queue *queue, uint64_t address, int64_t bytes);

void remote_region_release(struct remote_region *region);
void directory_cache_clear(struct rdma_queue *queue);
