#include "coll/algorithms/collectives.h"
#include "coll/schedule/reduction.h"

enum { FLAT_LIMIT = 64 * KIB, FEW_MEMBERS = 4, LEAST_SLICE = 16 * KIB, LONG_PAIR = 1 * MIB };

/* Reduce-scatter and gather: every member does an equal share of the arithmetic. */
static void reduce_in_slices(struct plan *plan, const struct team *team, int root, const char *input,
                             char *output, int64_t count)
{
    struct blocks slices =
        blocks_divide(plan, &(struct buffer){(char *)input, count, plan->datatype}, team->size);
    struct blocks results = slices;
    results.address = output;
    struct buffer own = slice_of(plan, &results, team->rank);
    if (team->rank != root)
        own.address = vector_create(plan, own.count);
    plan_reduce_slices(plan, team, &slices, own.address);
    struct payload reduced = payload_of(&own);
    plan_gather_flat(plan, team, root, &reduced, &results);
}

static void reduce_by_host(struct plan *plan, const struct hosts *hosts, int root, const char *input,
                           char *output, int64_t count)
{
    struct levels levels = hosts_levels(hosts, root);
    bool leads = hosts->within.rank == levels.leader;
    char *sum = leads && hosts->leaders.rank != levels.root_host ? vector_create(plan, count) : output;
    plan_reduce(plan, &hosts->within, levels.leader, input, sum, count);
    if (leads)
        plan_reduce(plan, &levels.leaders, levels.root_host, sum, output, count);
}

static enum algorithm choose(const struct team *team, int64_t bytes)
{
    if (team->size == 1 || (team->size == 2 && bytes <= LONG_PAIR))
        return REDUCE_TREE;
    if (bytes <= FLAT_LIMIT / team->size && (team->is_crowded || team->size <= FEW_MEMBERS))
        return REDUCE_FLAT;
    return bytes / team->size >= LEAST_SLICE && !team->is_crowded ? REDUCE_SPLIT : REDUCE_TREE;
}

void plan_reduce(struct plan *plan, const struct team *team, int root, const char *input, char *output,
                 int64_t count)
{
    int64_t bytes = count * plan->datatype->size;
    if (bytes == 0)
        return;
    if (reduces_by_host(plan, team)) {
        reduce_by_host(plan, team->hosts, root, input, output, count);
        return;
    }
    switch (forced_or(REDUCE_FLAT, REDUCE_SPLIT, choose(team, bytes))) {
    case REDUCE_FLAT:
        plan_reduce_flat(plan, team, root, input, output, count);
        break;
    case REDUCE_TREE:
        plan_reduce_by_tree(plan, team, root, input, output, count);
        break;
    default:
        reduce_in_slices(plan, team, root, input, output, count);
    }
}

/* Member 0 of the local group starts to send the group's reduction to a remote rank. */
static void send_local_reduction(struct plan *plan, int to, const char *input, int64_t count)
{
    const struct team *local = plan_local_team(plan);
    char *sum = local->rank == 0 ? vector_create(plan, count) : NULL;
    plan_reduce(plan, local, 0, input, sum, count);
    if (local->rank == 0)
        vector_send(plan, plan->team, to, sum, count);
}

void plan_reduce_across(struct plan *plan, const char *input, char *output, int64_t count)
{
    send_local_reduction(plan, 0, input, count);
    if (plan->team->rank == 0)
        vector_receive(plan, plan->team, 0, output, count);
    plan_wait(plan);
}

int coll_reduce(const void *input, void *output, int64_t count, MPI_Datatype datatype, MPI_Op op, int root,
                struct comm *comm, const struct form *form)
{
    bool is_inter = comm_is_inter(comm);
    bool is_root = root == (is_inter ? MPI_ROOT : comm->rank);
    struct reduction reduction = {input, root == MPI_ROOT ? 0 : count, output, is_root ? count : 0, NULL,
                                  NULL};
    if (root != MPI_PROC_NULL) {
        int error = check_datatype(datatype, "datatype", &reduction.datatype);
        if (!error)
            error = check_op(op, "op", &reduction.op);
        if (!error)
            error = check_reduction(&reduction, is_root && !is_inter);
        if (error)
            return error;
    }
    struct plan storage;
    struct plan *plan = reduction_begin(&storage, &reduction, comm, COLLECTIVE_REDUCE, root, form);
    if (!plan)
        return MPI_ERR_NO_MEM;
    if (!is_inter)
        plan_reduce(plan, plan->team, root, reduction.input, output, count);
    else if (is_root)
        vector_receive(plan, plan->team, 0, output, count);
    else if (root != MPI_PROC_NULL)
        send_local_reduction(plan, root, input, count);
    return plan_end(plan, form);
}
