#include "coll/algorithms/collectives.h"
#include "coll/algorithms/reductions.h"
#include "object/argument_checks.h"

enum { FEW_MEMBERS = 4, SHORT_SLICE = 512 };

/* Member 0 reduces the whole vector (the remote group's on an intercommunicator) and scatters it. */
static void reduce_and_scatter(struct schedule *schedule, const struct blocks *slices, char *output,
                               int64_t total)
{
    bool is_inter = comm_is_inter(schedule->team->comm);
    const struct team *team = is_inter ? schedule_local_team(schedule) : schedule->team;
    struct blocks results = *slices;
    results.address = team->rank == 0 ? vector_create(schedule, total) : NULL;
    if (is_inter)
        schedule_reduce_across(schedule, slices->address, results.address, total);
    else
        schedule_reduce(schedule, team, 0, slices->address, results.address, total);
    struct payload own = vector_payload(schedule, output, slice_of(schedule, slices, team->rank).count);
    schedule_scatter_flat(schedule, team, 0, &results, &own);
}

/* With MPI_IN_PLACE the output may overlap slices that have yet to be sent, and then needs a temporary. */
static void reduce_directly(struct schedule *schedule, const struct blocks *slices, char *output)
{
    struct buffer own = slice_of(schedule, slices, schedule->team->rank);
    bool overlaps_input = output == slices->address && output != own.address;
    char *result = overlaps_input ? vector_create(schedule, own.count) : output;
    schedule_reduce_slices(schedule, schedule->team, slices, result);
    vector_copy(schedule, output, result, own.count);
}

static enum algorithm choose(const struct team *team, int64_t bytes)
{
    if (comm_is_inter(team->comm))
        return REDUCE_SCATTER_ROOTED;
    bool is_short = team->size > FEW_MEMBERS && bytes / team->size <= SHORT_SLICE;
    return forced_or(REDUCE_SCATTER_DIRECT, REDUCE_SCATTER_ROOTED,
                     is_short ? REDUCE_SCATTER_ROOTED : REDUCE_SCATTER_DIRECT);
}

/* Without `counts`, every rank gets as many elements as this one. */
static int reduce_scatter(struct reduction *reduction, struct numbers counts, struct comm *comm,
                          const struct form *form)
{
    int error = check_reduction(reduction, !comm_is_inter(comm));
    if (error)
        return error;
    struct schedule storage;
    struct schedule *schedule =
        reduction_begin(&storage, reduction, comm, COLLECTIVE_REDUCE_SCATTER, 0, form);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    int64_t bytes = reduction->input_count * reduction->datatype->size;
    if (bytes == 0)
        return schedule_end(schedule, form);
    struct blocks slices = blocks_side_by_side(schedule, reduction->input, reduction->datatype, comm->size);
    for (int rank = 0; rank < comm->size; rank++)
        blocks_append(&slices, rank, counts.values ? numbers_get(counts, rank) : reduction->output_count);
    if (choose(schedule->team, bytes) == REDUCE_SCATTER_ROOTED)
        reduce_and_scatter(schedule, &slices, reduction->output, reduction->input_count);
    else
        reduce_directly(schedule, &slices, reduction->output);
    return schedule_end(schedule, form);
}

int coll_reduce_scatter(const void *input, void *output, struct numbers counts, struct datatype *datatype,
                        struct op *op, struct comm *comm, const struct form *form)
{
    int error = check_pointer(counts.values, "recvcounts");
    if (error)
        return error;
    struct reduction reduction = {input, 0, output, numbers_get(counts, comm->rank), datatype, op};
    for (int rank = 0; rank < comm->size; rank++) {
        int64_t count = numbers_get(counts, rank);
        if (count < 0)
            return fail(MPI_ERR_COUNT, "recvcounts[%d] is %" PRId64 ", but must be at least 0", rank, count);
        if (__builtin_add_overflow(reduction.input_count, count, &reduction.input_count))
            return fail(MPI_ERR_COUNT, "recvcounts add up to more than memory can hold");
    }
    return reduce_scatter(&reduction, counts, comm, form);
}

int coll_reduce_scatter_block(const void *input, void *output, int64_t count, struct datatype *datatype,
                              struct op *op, struct comm *comm, const struct form *form)
{
    struct reduction reduction = {input, 0, output, count, datatype, op};
    if (__builtin_mul_overflow(count, comm->size, &reduction.input_count))
        return fail(MPI_ERR_COUNT, "recvcount is %" PRId64 ", which is more than memory can hold", count);
    return reduce_scatter(&reduction, (struct numbers){0}, comm, form);
}
