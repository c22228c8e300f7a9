#include "coll/algorithms/collectives.h"
#include "coll/algorithms/data_movement.h"
#include "coll/shm/shm_barrier.h"

int coll_barrier(struct comm *comm, const struct form *form)
{
    struct schedule storage;
    struct schedule *schedule =
        schedule_begin(&storage, comm, (struct coll_signature){.collective = COLLECTIVE_BARRIER}, form);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    if (comm_is_inter(comm))
        schedule_barrier_between_groups(schedule);
    else if (!shm_barrier_is_chosen(schedule->team, BARRIER_IN_SHM, BARRIER_TREE) ||
             !shm_barrier_run(schedule))
        schedule_barrier(schedule, schedule->team);
    return schedule_end(schedule, form);
}
