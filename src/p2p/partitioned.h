/* Partitioned communication. The sender groups its partitions into a few batches, and sends each as soon as
 * all of its partitions are ready. One setup message, matched by the program's tag, gives the receiver the
 * size and number of the batches. */
#pragma once

#include "base/number_pool.h"
#include "engine/request.h"

/* Each send has a number, from which the tags of its data are made. */
enum { PARTITIONED_STREAM_LIMIT = 1 << OBJECT_INDEX_BITS };
extern INTERNAL struct number_pool partitioned_streams;

int partitioned_send_init(const void *address, int partitions, int64_t count, struct datatype *datatype,
                          int dest, int tag, struct comm *comm, struct request **request);
int partitioned_receive_init(void *address, int partitions, int64_t count, struct datatype *datatype,
                             int source, int tag, struct comm *comm, struct request **request);

int partitioned_ready_range(int low, int high, struct request *request);
int partitioned_ready_list(int length, const int *partitions, struct request *request);

/* Accepts a null request. */
int partitioned_arrived(struct request *request, int partition, int *flag);
