/* The dead ranks, and which deaths the program has acknowledged. mpiexec numbers the deaths, so every rank
 * lists them in the same order, and one number says how far a communicator has acknowledged them. */
#include "fault/deaths.h"

#include <limits.h>
#include <stdlib.h>

#include "comm/communicator.h"
#include "engine/peer.h"
#include "engine/wait.h"
#include "fault/fault.h"
#include "fault/fault_messages.h"
#include "object/group_operations.h"

/* This process may connect to the dead rank's job only later, so the job is held for good. */
void deaths_handle_message(struct reader *fields)
{
    struct job_id id;
    int number = get_number(fields, 1, INT32_MAX);
    get_raw(fields, &id, sizeof id);
    int size = get_number(fields, 1, INT32_MAX);
    int rank = get_number(fields, 0, size - 1);
    const char *description = get_text(fields);
    if (fields->failed)
        return;
    struct job *job = job_intern(id, size);
    if (job && rank >= job->size)
        return;
    struct peer *peer = job ? peer_of((struct process){job, rank}) : NULL;
    if (!peer)
        error_fatal("out of memory while recording that %s", description);
    job->holds++;
    transports_drop_dead(peer);
    peer->death = number;
    peer_fail(peer, fail(MPIX_ERR_PROC_FAILED, "%s", description));
}

int death_of(struct process process)
{
    const struct peer *peer = process.job->peers[process.rank];
    return peer ? peer->death : 0;
}

static int by_death(const void *left, const void *right)
{
    return death_of(*(const struct process *)left) - death_of(*(const struct process *)right);
}

/* The members of both groups who died, up to a number, in that order. The list is from malloc. */
static int list_dead(struct comm *comm, int last, struct process **dead, int *count)
{
    const struct group *everyone = comm_everyone(comm)->group;
    *count = 0;
    *dead = malloc((lost_peer_count + 1) * sizeof **dead);
    if (!*dead)
        return fail_no_memory("the list of dead ranks");
    for (int rank = 0; rank < everyone->size; rank++) {
        struct process process = group_process(everyone, rank);
        if (death_of(process) > 0 && death_of(process) <= last)
            (*dead)[(*count)++] = process;
    }
    qsort(*dead, *count, sizeof **dead, by_death);
    return MPI_SUCCESS;
}

static int get_dead(struct comm *comm, int last, struct group **group)
{
    struct process *dead;
    int count;
    int error = list_dead(comm, last, &dead, &count);
    if (!error)
        error = group_of_members(dead, count, group);
    if (!error)
        *group = group_publish(*group, comm->session);
    free(dead);
    return error;
}

int comm_get_failed(struct comm *comm, struct group **group)
{
    engine_test();
    return get_dead(comm, INT_MAX, group);
}

int comm_get_acknowledged(struct comm *comm, struct group **group)
{
    return get_dead(comm, comm->acknowledged, group);
}

static void resume_stalled_receives(const struct comm *comm)
{
    struct request *request;
    for (uint32_t index = 0; (request = object_next(OBJECT_REQUEST, &index));)
        if (request->state == REQUEST_POSTED && request->comm == comm && request->error)
            receive_check_losses(request);
}

/* Deaths that were acknowledged earlier count too, even beyond the `wanted` ones. */
int comm_acknowledge(struct comm *comm, int wanted, int *count)
{
    struct process *dead;
    int known;
    engine_test();
    int error = list_dead(comm, INT_MAX, &dead, &known);
    *count = 0;
    while (*count < known && (*count < wanted || death_of(dead[*count]) <= comm->acknowledged))
        ++*count;
    if (*count > 0 && death_of(dead[*count - 1]) > comm->acknowledged) {
        comm->acknowledged = death_of(dead[*count - 1]);
        resume_stalled_receives(comm);
    }
    free(dead);
    return error;
}

int comm_acknowledge_all(struct comm *comm)
{
    return comm_acknowledge(comm, INT_MAX, &(int){0});
}
