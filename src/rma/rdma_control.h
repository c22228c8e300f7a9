/* Access to a rank's control block, by the card or else by relay. An offset counts from the block's start. */
#pragma once

#include "rma/rdma_queue.h"

/* The buffer must last until the operation is done. */
struct rdma_operation *rdma_operation_on_control_block(struct rdma_queue *queue, enum rdma_kind kind,
                                                       int64_t offset, void *buffer, int64_t bytes);

/* These wait until the access is complete at the target. */
int rdma_read(struct rdma_queue *queue, int64_t offset, void *buffer, int64_t bytes);
int rdma_write(struct rdma_queue *queue, int64_t offset, const void *buffer, int64_t bytes);
int rdma_update(struct rdma_queue *queue, int64_t offset, struct remote_atomic atomic, uint64_t *old);

/* A spin lock is the lowest bit of a word in the control block. The other bits are a value that its holder
 * may change. `*value` is a guess of it on entry, and right on return. */
int rdma_spin_lock(struct rdma_queue *queue, int64_t offset, uint64_t *value);
int rdma_spin_unlock(struct rdma_queue *queue, int64_t offset, uint64_t value, uint64_t new_value);
