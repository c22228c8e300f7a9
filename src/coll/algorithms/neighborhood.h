/* The neighbours of a process, for the neighbourhood collectives. Every topology starts with this struct. */
#pragma once

#include "engine/comm_state.h"

struct neighbors {
    /* Ranks or MPI_PROC_NULL, in the order of the blocks. A rank may appear several times. */
    int *sources;
    int *destinations;
    int source_count;
    int destination_count;
    /* Both lists hold the lower and then the upper neighbour of each dimension, and what is sent down arrives
     * from above. Otherwise the blocks between two processes match in order. */
    bool is_cartesian;
};

/* NULL if the communicator has no topology. */
static inline const struct neighbors *comm_neighbors(const struct comm *comm)
{
    return (const struct neighbors *)comm->topology;
}
