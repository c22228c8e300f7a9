#include "coll/algorithms/collectives.h"
#include "coll/algorithms/data_movement.h"
#include "coll/shm/shm_barrier.h"

/* Signals are not empty, so that they differ from the messages of a plan that drains. What they say is never
 * read, so all may arrive in one place. */
static int64_t said, heard;
static const struct payload signal = {(char *)&said, sizeof said, NULL};
static const struct payload inbox = {(char *)&heard, sizeof heard, NULL};

static void disseminate(struct plan *plan, const struct team *team)
{
    for (int64_t distance = 1; distance < team->size; distance *= 2) {
        plan_send(plan, team, team_shift(team, team->rank, (int)distance), &signal);
        plan_receive_last(plan, team, team_shift(team, team->rank, (int)-distance), &inbox);
    }
}

static int tree_bits(const struct team *team)
{
    return team->is_crowded ? WIDE_TREE : BUSHY_TREE;
}

/* Member 0 gets past this only once all have come. */
static void converge(struct plan *plan, const struct team *team)
{
    struct tree tree = tree_at(team->rank, team->size, tree_bits(team));
    for (int child = tree.end; (child = tree_child_before(&tree, child)) != team->rank;)
        plan_receive(plan, team, child, &inbox);
    plan_wait(plan);
    if (team->rank != 0)
        plan_send(plan, team, tree.parent, &signal);
}

static void release(struct plan *plan, const struct team *team)
{
    plan_broadcast_by_tree(plan, team, 0, team->rank == 0 ? &signal : &inbox, tree_bits(team));
}

/* On a crowded host each round costs every rank a turn on a CPU, and a wide tree needs just one. */
static enum algorithm choose(const struct team *team)
{
    bool wants_tree = team->is_crowded && team->size > 2;
    return forced_or(BARRIER_DISSEMINATION, BARRIER_TREE, wants_tree ? BARRIER_TREE : BARRIER_DISSEMINATION);
}

void plan_barrier(struct plan *plan, const struct team *team)
{
    if (!team->hosts && choose(team) == BARRIER_DISSEMINATION) {
        disseminate(plan, team);
        return;
    }
    const struct team *within = team->hosts ? &team->hosts->within : team;
    converge(plan, within);
    if (team->hosts && within->rank == 0)
        plan_barrier(plan, &team->hosts->leaders);
    release(plan, within);
}

static void barrier_between_groups(struct plan *plan)
{
    const struct team *local = plan_local_team(plan);
    converge(plan, local);
    if (local->rank == 0)
        plan_swap(plan, plan->team, 0, &signal, &inbox);
    release(plan, local);
}

int coll_barrier(struct comm *comm, const struct form *form)
{
    struct plan storage;
    struct plan *plan = plan_begin(&storage, comm, (struct terms){.collective = COLLECTIVE_BARRIER}, form);
    if (!plan)
        return MPI_ERR_NO_MEM;
    if (comm_is_inter(comm))
        barrier_between_groups(plan);
    else if (!meeting_is_chosen(plan->team, BARRIER_MEETING, BARRIER_TREE) || !meeting_barrier(plan))
        plan_barrier(plan, plan->team);
    return plan_end(plan, form);
}
