#include "coll/algorithms/collectives.h"
#include "coll/algorithms/data_movement.h"
#include "coll/shm/staging_buffer.h"

enum { SHORT_LIMIT = 2 * KIB, LEAST_SLICE = 16 * KIB, FEW_READERS = 8, LEAST_STAGED = 64 * KIB };

void plan_broadcast_by_tree(struct plan *plan, const struct team *team, int root, const struct payload *data,
                            int bits)
{
    struct tree tree = tree_at(team_shift(team, team->rank, -root), team->size, bits);
    if (team->rank != root)
        plan_receive_last(plan, team, team_shift(team, root, tree.parent), data);
    for (int child = tree.end; (child = tree_child_before(&tree, child)) != tree.member;)
        plan_send(plan, team, team_shift(team, root, child), data);
    plan_wait(plan);
}

/* Slice `index` of as many as there are members besides the root. */
static struct payload slice_of(const struct payload *dense, const struct team *team, int index)
{
    int64_t each = round_up(dense->bytes, team->size - 1) / (team->size - 1);
    return payload_part(dense, minimum(index * each, dense->bytes),
                        minimum((index + 1) * each, dense->bytes));
}

/* The members besides the root each get one slice, and pass the slices round a ring. */
static void circulate_slices(struct plan *plan, const struct team *team, int root,
                             const struct payload *dense)
{
    int others = team->size - 1;
    int place = team_shift(team, team->rank, -root) - 1;
    int next = team_shift(team, root, (place + 1) % others + 1);
    int previous = team_shift(team, root, (place + others - 1) % others + 1);
    struct payload slice = slice_of(dense, team, place);
    plan_receive_last(plan, team, root, &slice);
    for (int round = 1; round < others; round++) {
        plan_send(plan, team, next, &slice);
        slice = slice_of(dense, team, (place + others - round) % others);
        plan_receive_last(plan, team, previous, &slice);
    }
}

/* Scatter and allgather: no member sends or receives the data more than once. */
static void broadcast_in_slices(struct plan *plan, const struct team *team, int root,
                                const struct payload *data)
{
    struct payload dense = data->layout ? plan_scratch_payload(plan, data->bytes) : *data;
    if (team->rank != root) {
        circulate_slices(plan, team, root, &dense);
        plan_copy(plan, data, &dense);
        return;
    }
    plan_copy(plan, &dense, data);
    for (int index = 0; index < team->size - 1; index++) {
        struct payload slice = slice_of(&dense, team, index);
        plan_send(plan, team, team_shift(team, root, index + 1), &slice);
    }
    plan_wait(plan);
}

static void broadcast_by_host(struct plan *plan, const struct hosts *hosts, int root,
                              const struct payload *data)
{
    struct levels levels = hosts_levels(hosts, root);
    if (hosts->within.rank == levels.leader)
        plan_broadcast(plan, &levels.leaders, levels.root_host, data);
    plan_broadcast(plan, &hosts->within, levels.leader, data);
}

/* On one host it is the receivers that copy, so a few of them are best served side by side. */
static enum algorithm fittest_by_messages(const struct team *team, int64_t bytes)
{
    if (team->size == 2 || team->is_crowded || (team->is_on_one_host && team->size <= FEW_READERS))
        return BROADCAST_WIDE;
    if (bytes <= SHORT_LIMIT)
        return BROADCAST_BUSHY;
    return bytes / team->size >= LEAST_SLICE ? BROADCAST_SPLIT : BROADCAST_BINOMIAL;
}

static enum algorithm choose(struct plan *plan, const struct team *team, int64_t bytes)
{
    bool wants_stage = bytes >= LEAST_STAGED && team->size > 2;
    enum algorithm fittest = wants_stage ? BROADCAST_STAGED : fittest_by_messages(team, bytes);
    enum algorithm wanted = forced_or(BROADCAST_BINOMIAL, BROADCAST_STAGED, fittest);
    if (wanted != BROADCAST_STAGED || stage_is_ready(plan, team, is_forced(wanted)))
        return wanted;
    return fittest_by_messages(team, bytes);
}

void plan_broadcast(struct plan *plan, const struct team *team, int root, const struct payload *data)
{
    if (team->size == 1 || data->bytes == 0)
        return;
    if (team->hosts) {
        broadcast_by_host(plan, team->hosts, root, data);
        return;
    }
    switch (choose(plan, team, data->bytes)) {
    case BROADCAST_BINOMIAL:
        plan_broadcast_by_tree(plan, team, root, data, BINOMIAL_TREE);
        break;
    case BROADCAST_BUSHY:
        plan_broadcast_by_tree(plan, team, root, data, BUSHY_TREE);
        break;
    case BROADCAST_WIDE:
        plan_broadcast_by_tree(plan, team, root, data, WIDE_TREE);
        break;
    case BROADCAST_STAGED:
        stage_broadcast(plan, root, data);
        break;
    default:
        broadcast_in_slices(plan, team, root, data);
    }
}

static void broadcast_between_groups(struct plan *plan, int root, const struct payload *data)
{
    const struct team *local = plan_local_team(plan);
    if (root == MPI_ROOT) {
        plan_send(plan, plan->team, 0, data);
    } else if (root != MPI_PROC_NULL) {
        if (local->rank == 0)
            plan_receive(plan, plan->team, root, data);
        plan_wait(plan);
        plan_broadcast(plan, local, 0, data);
    }
}

int coll_broadcast(struct blocks *data, int root, struct comm *comm, const struct form *form)
{
    struct payload payload = {0};
    int error = root == MPI_PROC_NULL ? MPI_SUCCESS : check_block(data, &payload);
    if (error)
        return error;
    struct plan storage;
    struct terms terms = {.collective = COLLECTIVE_BROADCAST, .root = root, .bytes = payload.bytes};
    struct plan *plan = plan_begin(&storage, comm, terms, form);
    if (!plan)
        return MPI_ERR_NO_MEM;
    if (comm_is_inter(comm))
        broadcast_between_groups(plan, root, &payload);
    else
        plan_broadcast(plan, plan->team, root, &payload);
    return plan_end(plan, form);
}
