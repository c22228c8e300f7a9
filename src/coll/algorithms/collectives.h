/* The collectives, as the bindings call them. Each checks its arguments before it takes a sequence number on
 * the communicator, so a rank whose call was refused may repeat it. */
#pragma once

#include "coll/schedule/blocks.h"
#include "coll/schedule/schedule.h"

int coll_barrier(struct comm *comm, const struct form *form);
int coll_broadcast(struct blocks *data, int root, struct comm *comm, const struct form *form);

/* These also serve the v and w variants. */
int coll_gather(struct blocks *own, struct blocks *all, int root, struct comm *comm, const struct form *form);
int coll_scatter(struct blocks *all, struct blocks *own, int root, struct comm *comm,
                 const struct form *form);
int coll_allgather(struct blocks *own, struct blocks *all, struct comm *comm, const struct form *form);
int coll_alltoall(struct blocks *outgoing, struct blocks *incoming, struct comm *comm,
                  const struct form *form);
int coll_neighbor_allgather(struct blocks *own, struct blocks *incoming, struct comm *comm,
                            const struct form *form);
int coll_neighbor_alltoall(struct blocks *outgoing, struct blocks *incoming, struct comm *comm,
                           const struct form *form);

int coll_reduce(const void *input, void *output, int64_t count, MPI_Datatype datatype, MPI_Op op, int root,
                struct comm *comm, const struct form *form);
int coll_allreduce(const void *input, void *output, int64_t count, struct datatype *datatype, struct op *op,
                   struct comm *comm, const struct form *form);
int coll_reduce_scatter(const void *input, void *output, struct numbers counts, struct datatype *datatype,
                        struct op *op, struct comm *comm, const struct form *form);
int coll_reduce_scatter_block(const void *input, void *output, int64_t count, struct datatype *datatype,
                              struct op *op, struct comm *comm, const struct form *form);
int coll_scan(const void *input, void *output, int64_t count, struct datatype *datatype, struct op *op,
              struct comm *comm, const struct form *form);
int coll_exscan(const void *input, void *output, int64_t count, struct datatype *datatype, struct op *op,
                struct comm *comm, const struct form *form);
