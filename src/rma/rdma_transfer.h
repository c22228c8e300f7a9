/* Moves data between this process and the runs of a target buffer. */
#pragma once

#include "rma/rdma_queue.h"

/* Walks the runs of a target buffer's bytes from `position` to `end`. All else starts as zeros. */
struct run_cursor {
    const struct payload *target;
    int64_t position; /* after the run that was returned last */
    int64_t end;
    int next;
    int count;
    struct run runs[16];
};

/* The run's offset is one in the window. False at the end. */
bool run_cursor_next(struct run_cursor *cursor, struct run *run);

/* As directory_find for the target buffer, and also NULL if that has so many short runs that messages are
 * faster. */
struct remote_region *rdma_region_of(struct rdma_queue *queue, const struct operation *operation);

/* Starts to move that part of the target buffer, to or from the start of a buffer of the host's. That is not
 * registered, so only the connection can fail. */
void rdma_move_part(struct rdma_queue *queue, enum rdma_kind kind, struct remote_region *region,
                    struct run_cursor part, char *buffer);
