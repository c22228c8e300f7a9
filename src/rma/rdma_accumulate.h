/* What rdma_batch.c needs of rdma_accumulate.c. */
#pragma once

#include "rma/rdma_queue.h"

int rdma_lock_accumulates(struct rdma_queue *queue);
int rdma_unlock_accumulates(struct rdma_queue *queue);

/* Whether the operation is on a single integer that the card has atomics for. */
bool rdma_is_one_word(const struct rdma_queue *queue, const struct operation *operation);

/* These two need the lock. The first says whether some of the elements are updated without it. */
bool rdma_touches_span(const struct rdma_queue *queue, const struct operation *operation);
int rdma_apply_locked(struct rdma_queue *queue, const struct operation *operation, struct request **request);

/* Applies an accumulate, or starts its atomic. */
int rdma_accumulate_now(struct rdma_queue *queue, const struct operation *operation,
                        struct request **request);
