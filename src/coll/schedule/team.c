#include "coll/schedule/team.h"

#include <stdlib.h>

#include "boot/boot.h"
#include "coll/schedule/selection.h"

enum { PRETEND_DIVISOR = 3 };

static bool is_one_job(const struct group *group)
{
    for (int rank = 0; group->members && rank < group->size; rank++)
        if (group->members[rank].job != boot.job)
            return false;
    return true;
}

/* A pretended host never spans real ones, since its ranks share memory. */
static int64_t host_label(const struct group *group, int rank)
{
    int64_t real = (int64_t)job_host_of(boot.job, group_process(group, rank).rank) * group->size;
    if (is_forced(PRETEND_HOSTS))
        return real + rank / PRETEND_DIVISOR;
    return is_forced(PRETEND_INTERLEAVED_HOSTS) ? real + rank % PRETEND_DIVISOR : real;
}

static bool is_on_one_host(const struct group *group)
{
    bool may_differ = boot.job->hosts || is_forced(PRETEND_HOSTS) || is_forced(PRETEND_INTERLEAVED_HOSTS);
    for (int rank = 1; may_differ && rank < group->size; rank++)
        if (host_label(group, rank) != host_label(group, 0))
            return false;
    return true;
}

/* Fills `host_of` and `leaders`, and returns the number of hosts. */
static int number_hosts(const struct group *group, int *host_of, int *leaders)
{
    int count = 0;
    for (int rank = 0; rank < group->size; rank++) {
        int64_t label = host_label(group, rank);
        int host = count - 1;
        while (host >= 0 && host_label(group, leaders[host]) != label)
            host--;
        if (host < 0) {
            host = count++;
            leaders[host] = rank;
        }
        host_of[rank] = host;
    }
    return count;
}

/* A counting sort into `ranks` and `starts`, which is zero at first. */
static void sort_by_host(struct hosts *hosts, int size, int count)
{
    for (int rank = 0; rank < size; rank++)
        hosts->starts[hosts->host_of[rank]]++;
    for (int host = 1; host <= count; host++)
        hosts->starts[host] += hosts->starts[host - 1];
    hosts->are_consecutive = true;
    for (int rank = size - 1; rank >= 0; rank--) {
        int position = --hosts->starts[hosts->host_of[rank]];
        hosts->ranks[position] = rank;
        hosts->are_consecutive &= position == rank;
    }
}

static int position_in(const int *members, int rank)
{
    int position = 0;
    while (members[position] != rank)
        position++;
    return position;
}

static struct hosts *hosts_create(struct comm *comm)
{
    size_t size = comm->size;
    struct hosts *hosts = calloc(1, sizeof *hosts + (4 * size + 1) * sizeof(int));
    if (!hosts)
        return NULL;
    int *leaders = hosts->storage;
    hosts->host_of = leaders + size;
    hosts->ranks = hosts->host_of + size;
    hosts->starts = hosts->ranks + size;
    int count = number_hosts(comm->group, hosts->host_of, leaders);
    sort_by_host(hosts, comm->size, count);

    int host = hosts->host_of[comm->rank];
    const int *local_ranks = hosts->ranks + hosts->starts[host];
    hosts->leaders =
        (struct team){.comm = comm, .rank = host, .size = count, .members = leaders, .replaced_member = -1};
    hosts->within = (struct team){.comm = comm,
                                  .rank = position_in(local_ranks, comm->rank),
                                  .size = hosts->starts[host + 1] - hosts->starts[host],
                                  .members = local_ranks,
                                  .replaced_member = -1,
                                  .is_on_one_host = true,
                                  .is_oversubscribed = boot.is_oversubscribed};
    return hosts;
}

struct levels hosts_levels(const struct hosts *hosts, int root)
{
    struct levels levels = {.leaders = hosts->leaders, .root_host = hosts->host_of[root]};
    levels.leaders.replaced_member = levels.root_host;
    levels.leaders.substitute = root;
    if (levels.root_host == hosts->leaders.rank)
        levels.leader = position_in(hosts->within.members, root);
    return levels;
}

/* Ranks of different jobs may disagree on who shares a host, so each then counts as alone on one. */
static int find_hosts(struct comm *comm, struct coll_state *state)
{
    if (!is_one_job(comm->group))
        return MPI_SUCCESS;
    if (is_on_one_host(comm->group)) {
        state->everyone.is_on_one_host = true;
        state->everyone.is_oversubscribed = boot.is_oversubscribed;
        return MPI_SUCCESS;
    }
    state->hosts = hosts_create(comm);
    if (!state->hosts)
        return fail_no_memory("the hosts of a communicator");
    if (state->hosts->leaders.size < comm->size)
        state->everyone.hosts = state->hosts;
    return MPI_SUCCESS;
}

static int use_local_team(struct comm *local, struct coll_state *state)
{
    int error = local->coll_state ? MPI_SUCCESS : coll_state_create(local);
    if (!error)
        state->local = &local->coll_state->everyone;
    return error;
}

int coll_state_create(struct comm *comm)
{
    struct coll_state *state = malloc(sizeof *state);
    if (!state)
        return fail_no_memory("the collectives of a communicator");
    *state = (struct coll_state){.everyone = {.comm = comm, .rank = comm->rank, .size = comm->target_count}};
    int error = comm_is_inter(comm) ? use_local_team(comm->local, state) : find_hosts(comm, state);
    if (error)
        free(state);
    else
        comm->coll_state = state;
    return error;
}
