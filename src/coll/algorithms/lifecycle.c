#include "coll/algorithms/lifecycle.h"

#include <stdlib.h>

#include "coll/algorithms/internal.h"
#include "coll/shm/shm_barrier.h"
#include "coll/shm/staging_buffer.h"

int coll_prepare(void)
{
    schedule_callbacks.allreduce = internal_allreduce;
    return algorithms_read_forced();
}

void coll_state_destroy(struct comm *comm)
{
    if (!comm->coll_state)
        return;
    barrier_region_release(comm->coll_state->barrier_region);
    staging_buffer_release(comm->coll_state->staging_buffer);
    free(comm->coll_state->hosts);
    free(comm->coll_state->persistent_tags.reserved);
    free(comm->coll_state);
    comm->coll_state = NULL;
}
