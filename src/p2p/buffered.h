/* Buffered sends. The attached buffer only sets a quota: the copies live in the library's own memory, so
 * there is no fragmentation and no overhead for each message. */
#pragma once

#include "engine/message.h"

/* The pool of MPI_Buffer_attach, or NULL. */
extern struct bsend_pool *bsend_process_pool;

/* Sends a copy, counted against the pool of the communicator, else of its session, else of the process. */
int bsend(const struct envelope *envelope, const struct payload *payload);

int bsend_pool_attach(struct bsend_pool **slot, void *buffer, int64_t size);
int bsend_pool_detach(struct bsend_pool **slot, void *buffer_address, int64_t *size);

/* Covers the messages that are in the pool now, if there is one. Without `request`, it waits. */
int bsend_pool_flush(struct bsend_pool *pool, struct comm *comm, struct request **request);

/* Waits for the messages, and empties the slot. Accepts an empty one. */
int bsend_pool_close(struct bsend_pool **slot);
