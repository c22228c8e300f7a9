/* Prefix reductions. An exclusive one moves each input up one rank, and scans the ranks from 1 on. */
#include "coll/algorithms/collectives.h"
#include "coll/algorithms/reductions.h"

enum { SEGMENT_BYTES = 64 * KIB };

/* After the round at distance d, a rank has the reduction of the 2d ranks that end with itself. */
static void scan_by_doubling(struct schedule *schedule, int first, const char *value, char *output,
                             int64_t count)
{
    const struct team *team = schedule->team;
    char *incoming = team->rank > first ? vector_create(schedule, count) : NULL;
    for (int64_t distance = 1; distance < team->size - first; distance *= 2) {
        bool receives = team->rank - distance >= first;
        if (team->rank + distance < team->size)
            vector_send(schedule, team, (int)(team->rank + distance), value, count);
        if (!receives)
            continue;
        vector_receive(schedule, team, (int)(team->rank - distance), incoming, count);
        schedule_wait(schedule);
        schedule_combine(schedule, incoming, value, output, count);
        value = output;
    }
    vector_copy(schedule, output, value, count);
}

/* A pipeline, in which each rank sends and combines the vector only once. */
static void scan_by_chain(struct schedule *schedule, int first, const char *input, char *output,
                          int64_t count)
{
    const struct team *team = schedule->team;
    int64_t limit = minimum(count, maximum(SEGMENT_BYTES / schedule->datatype->size, 1));
    char *incoming = vector_create(schedule, limit);
    for (int64_t done = 0; done < count; done += limit) {
        int64_t length = minimum(count - done, limit);
        char *result = vector_at(schedule, output, done);
        if (team->rank > first)
            vector_receive(schedule, team, team->rank - 1, incoming, length);
        schedule_wait(schedule);
        if (team->rank > first)
            schedule_combine(schedule, incoming, vector_at(schedule, input, done), result, length);
        else
            vector_copy(schedule, result, vector_at(schedule, input, done), length);
        if (team->rank + 1 < team->size)
            vector_send(schedule, team, team->rank + 1, result, length);
    }
}

/* The two algorithms round differently, so the choice must not depend on oversubscription. */
static enum algorithm choose(const struct team *team, int64_t bytes)
{
    return forced_or(SCAN_DOUBLING, SCAN_CHAIN,
                     bytes / team->size >= SEGMENT_BYTES / 2 ? SCAN_CHAIN : SCAN_DOUBLING);
}

/* Returns where the input of the rank below arrived. */
static const char *shift_up(struct schedule *schedule, const char *input, char *output, int64_t count)
{
    const struct team *team = schedule->team;
    char *arrived = input == output && team->rank > 0 ? vector_create(schedule, count) : output;
    if (team->rank + 1 < team->size)
        vector_send(schedule, team, team->rank + 1, input, count);
    if (team->rank > 0)
        vector_receive(schedule, team, team->rank - 1, arrived, count);
    schedule_wait(schedule);
    return arrived;
}

static void scan(struct schedule *schedule, int first, const char *input, char *output, int64_t count)
{
    int64_t bytes = count * schedule->datatype->size;
    if (bytes == 0)
        return;
    if (first > 0)
        input = shift_up(schedule, input, output, count);
    if (schedule->team->rank < first)
        return;
    if (choose(schedule->team, bytes) == SCAN_CHAIN)
        scan_by_chain(schedule, first, input, output, count);
    else
        scan_by_doubling(schedule, first, input, output, count);
}

static int check_and_scan(enum collective collective, struct reduction *reduction, struct comm *comm,
                          const struct form *form)
{
    if (comm_is_inter(comm))
        return fail(MPI_ERR_COMM, "%s is an intercommunicator, on which scans are not defined",
                    comm_name(comm));
    int error = check_reduction(reduction, true);
    if (error)
        return error;
    if (collective == COLLECTIVE_EXSCAN && comm->rank == 0)
        reduction->output_count = 0;
    struct schedule storage;
    struct schedule *schedule = reduction_begin(&storage, reduction, comm, collective, 0, form);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    scan(schedule, collective == COLLECTIVE_EXSCAN, reduction->input, reduction->output,
         reduction->input_count);
    return schedule_end(schedule, form);
}

int coll_scan(const void *input, void *output, int64_t count, struct datatype *datatype, struct op *op,
              struct comm *comm, const struct form *form)
{
    struct reduction reduction = {input, count, output, count, datatype, op};
    return check_and_scan(COLLECTIVE_SCAN, &reduction, comm, form);
}

/* Rank 0 gets no result, so it may give a null pointer for one. */
int coll_exscan(const void *input, void *output, int64_t count, struct datatype *datatype, struct op *op,
                struct comm *comm, const struct form *form)
{
    struct reduction reduction = {input, count, output, comm->rank == 0 && !output ? 0 : count, datatype, op};
    return check_and_scan(COLLECTIVE_EXSCAN, &reduction, comm, form);
}
