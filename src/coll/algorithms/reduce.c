#include "coll/algorithms/collectives.h"
#include "coll/algorithms/reductions.h"

enum { FLAT_LIMIT = 64 * KIB, FEW_MEMBERS = 4, MIN_SLICE = 16 * KIB, LONG_PAIR = 1 * MIB };

/* Reduce-scatter and gather: every member does an equal share of the arithmetic. */
static void reduce_in_slices(struct schedule *schedule, const struct team *team, int root, const char *input,
                             char *output, int64_t count)
{
    struct blocks slices =
        blocks_divide(schedule, &(struct buffer){(char *)input, count, schedule->datatype}, team->size);
    struct blocks results = slices;
    results.address = output;
    struct buffer own = slice_of(schedule, &results, team->rank);
    if (team->rank != root)
        own.address = vector_create(schedule, own.count);
    schedule_reduce_slices(schedule, team, &slices, own.address);
    struct payload reduced = payload_of(&own);
    schedule_gather_flat(schedule, team, root, &reduced, &results);
}

static void reduce_by_host(struct schedule *schedule, const struct hosts *hosts, int root, const char *input,
                           char *output, int64_t count)
{
    struct levels levels = hosts_levels(hosts, root);
    bool leads = hosts->within.rank == levels.leader;
    char *sum = leads && hosts->leaders.rank != levels.root_host ? vector_create(schedule, count) : output;
    schedule_reduce(schedule, &hosts->within, levels.leader, input, sum, count);
    if (leads)
        schedule_reduce(schedule, &levels.leaders, levels.root_host, sum, output, count);
}

static enum algorithm choose(const struct team *team, int64_t bytes)
{
    if (team->size == 1 || (team->size == 2 && bytes <= LONG_PAIR))
        return REDUCE_TREE;
    if (bytes <= FLAT_LIMIT / team->size && (team->is_oversubscribed || team->size <= FEW_MEMBERS))
        return REDUCE_FLAT;
    return bytes / team->size >= MIN_SLICE && !team->is_oversubscribed ? REDUCE_SPLIT : REDUCE_TREE;
}

void schedule_reduce(struct schedule *schedule, const struct team *team, int root, const char *input,
                     char *output, int64_t count)
{
    int64_t bytes = count * schedule->datatype->size;
    if (bytes == 0)
        return;
    if (reduces_by_host(schedule, team)) {
        reduce_by_host(schedule, team->hosts, root, input, output, count);
        return;
    }
    switch (forced_or(REDUCE_FLAT, REDUCE_SPLIT, choose(team, bytes))) {
    case REDUCE_FLAT:
        schedule_reduce_flat(schedule, team, root, input, output, count);
        break;
    case REDUCE_TREE:
        schedule_reduce_by_tree(schedule, team, root, input, output, count);
        break;
    default:
        reduce_in_slices(schedule, team, root, input, output, count);
    }
}

/* Member 0 of the local group starts to send the group's reduction to a remote rank. */
static void send_local_reduction(struct schedule *schedule, int to, const char *input, int64_t count)
{
    const struct team *local = schedule_local_team(schedule);
    char *sum = local->rank == 0 ? vector_create(schedule, count) : NULL;
    schedule_reduce(schedule, local, 0, input, sum, count);
    if (local->rank == 0)
        vector_send(schedule, schedule->team, to, sum, count);
}

void schedule_reduce_across(struct schedule *schedule, const char *input, char *output, int64_t count)
{
    send_local_reduction(schedule, 0, input, count);
    if (schedule->team->rank == 0)
        vector_receive(schedule, schedule->team, 0, output, count);
    schedule_wait(schedule);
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
    struct schedule storage;
    struct schedule *schedule = reduction_begin(&storage, &reduction, comm, COLLECTIVE_REDUCE, root, form);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    if (!is_inter)
        schedule_reduce(schedule, schedule->team, root, reduction.input, reduction.output, count);
    else if (is_root)
        vector_receive(schedule, schedule->team, 0, reduction.output, count);
    else if (root != MPI_PROC_NULL)
        send_local_reduction(schedule, root, reduction.input, count);
    return schedule_end(schedule, form);
}
