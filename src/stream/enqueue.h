/* The MPIX_*_enqueue functions. None of them waits for its stream. */
#pragma once

#include "datatype/op.h"
#include "engine/request.h"

/* Without `request`, the stream waits for the operation at once. */
int enqueue_send(const void *address, int64_t count, MPI_Datatype datatype, int dest, int tag,
                 struct comm *comm, struct request **request);
int enqueue_receive(void *address, int64_t count, MPI_Datatype datatype, int source, int tag,
                    struct comm *comm, MPI_Status *status, struct request **request);
int enqueue_allreduce(const void *input, void *output, int64_t count, struct datatype *datatype,
                      struct op *op, struct comm *comm);

/* Each request is waited for by the stream that it is on. */
int enqueue_wait(int count, MPI_Request *handles, MPI_Status *statuses);
