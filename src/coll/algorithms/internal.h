/* Internal collectives: those that the library runs for itself, on plain memory and intracommunicators. They
 * are ordered with the program's collectives on the same communicator. */
#pragma once

#include "engine/request.h"

int internal_barrier(struct comm *comm);
int internal_broadcast(struct comm *comm, int root, void *data, int64_t bytes);

/* Every rank gives `bytes` bytes and gets those of all, in rank order. */
int internal_allgather(struct comm *comm, const void *own, void *all, int64_t bytes);

/* Every rank gives `bytes` bytes for each rank. */
int internal_alltoall(struct comm *comm, const void *outgoing, void *incoming, int64_t bytes);

/* The same with blocks of any lengths, packed in rank order. An empty block sends no message. */
int internal_sparse_alltoall(struct comm *comm, const void *outgoing, const int64_t *outgoing_bytes,
                             void *incoming, const int64_t *incoming_bytes);

/* In place. The datatype and the operation are predefined, and given by index. */
int internal_allreduce(struct comm *comm, void *values, int count, uint32_t datatype, uint32_t op);

/* The nonblocking form. The caller ends the request with request_finish. */
int internal_start_allgather(struct comm *comm, const void *own, void *all, int64_t bytes,
                             struct request **request);
