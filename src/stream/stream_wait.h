/* A place where a CUDA stream waits for some operations.
 *
 * The stream waits for a pinned word, which the host sets when they are all done. That occupies no thread of
 * the driver, so streams may wait for each other's messages. Next the stream copies what was received to the
 * GPU, and then it sets a second word, from which a later call learns that the buffers are free.
 */
#pragma once

#include "stream/operation.h"

/* With room for `capacity` operations. Gives up the lock. */
int stream_wait_create(const struct cuda_queue *queue, int capacity, struct stream_wait **wait);

/* The wait owns the operation from now on. The status may be NULL, and is filled before the stream goes on.
 */
void stream_wait_add(struct stream_wait *wait, struct stream_operation *operation, MPI_Status *status);

/* Puts it on the stream, and gives up the lock. The caller must not use it again, also after an error. */
int stream_wait_enqueue(struct stream_wait *wait);

/* For one that was not enqueued, and has no operations. Accepts NULL. */
void stream_wait_destroy(struct stream_wait *wait);

/* Frees the waits that their streams have passed, with their operations. */
void stream_waits_collect(void);
