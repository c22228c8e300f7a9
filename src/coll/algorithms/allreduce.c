#include "coll/algorithms/collectives.h"
#include "coll/algorithms/reductions.h"
#include "coll/shm/shared_region.h"
#include "coll/shm/shm_barrier.h"
#include "coll/shm/staging_buffer.h"

enum { SHORT_LIMIT = 8 * KIB, MIN_SLICE = 8 * KIB, OVERSUBSCRIBED_SLICE = 64 * KIB, LONG_PAIR = 4 * MIB };
enum { SPLIT_MEMBER_LIMIT = 32 };

/* The leaves of the bracketing exchange with partners at distances 1, 2, 4 and so on. */
struct butterfly {
    const struct team *team;
    struct bracketing bracketing;
    int leaf;
    int64_t whole_limit; /* in bytes; partners share the work on longer vectors */
    char *incoming;      /* made at its first use, which is its longest */
};

/* Ends a round that combines the partner's vector with `value` into `output`. */
static ALWAYS_INLINE void receive_and_combine(struct schedule *schedule, struct butterfly *butterfly,
                                              int partner, const char *value, char *output, int64_t count)
{
    bool is_left = butterfly->team->rank < partner;
    bool is_output_free = value != output && (is_left || schedule->op->is_predefined);
    if (!is_output_free && !butterfly->incoming)
        butterfly->incoming = vector_create(schedule, count);
    char *incoming = is_output_free ? output : butterfly->incoming;
    struct payload payload = vector_payload(schedule, incoming, count);
    schedule_receive_last(schedule, butterfly->team, partner, &payload);
    schedule_combine(schedule, is_left ? value : incoming, is_left ? incoming : value, output, count);
}

static int partner_at(const struct butterfly *butterfly, int distance)
{
    return first_member_of_leaf(butterfly->bracketing, butterfly->leaf ^ distance);
}

static void halve(struct schedule *schedule, struct butterfly *butterfly, int distance, const char *value,
                  char *output, int64_t count);

/* The rounds from `distance` on: recursive halving while the vector is long, and then recursive doubling. */
static ALWAYS_INLINE void exchange(struct schedule *schedule, struct butterfly *butterfly, int distance,
                                   const char *value, char *output, int64_t count)
{
    if (distance < butterfly->bracketing.leaves &&
        count * schedule->datatype->size > butterfly->whole_limit) {
        halve(schedule, butterfly, distance, value, output, count);
        return;
    }
    for (; distance < butterfly->bracketing.leaves; distance *= 2, value = output) {
        int partner = partner_at(butterfly, distance);
        vector_send(schedule, butterfly->team, partner, value, count);
        receive_and_combine(schedule, butterfly, partner, value, output, count);
    }
}

/* Each partner takes one half through the remaining rounds, and they then swap the results. */
static void halve(struct schedule *schedule, struct butterfly *butterfly, int distance, const char *value,
                  char *output, int64_t count)
{
    const struct team *team = butterfly->team;
    int partner = partner_at(butterfly, distance);
    bool is_left = team->rank < partner;
    int64_t kept = is_left ? count / 2 : count - count / 2;
    int64_t kept_start = is_left ? 0 : count / 2;
    int64_t given_start = is_left ? count / 2 : 0;
    char *result = vector_at(schedule, output, kept_start);
    vector_send(schedule, team, partner, vector_at(schedule, value, given_start), count - kept);
    receive_and_combine(schedule, butterfly, partner, vector_at(schedule, value, kept_start), result, kept);
    exchange(schedule, butterfly, 2 * distance, result, result, kept);
    vector_send(schedule, team, partner, result, kept);
    vector_receive(schedule, team, partner, vector_at(schedule, output, given_start), count - kept);
    schedule_wait(schedule);
}

/* Where the size is no power of two, the first member of each extra pair runs the butterfly for both. */
static void allreduce_by_butterfly(struct schedule *schedule, const struct team *team, const char *input,
                                   char *output, int64_t count, int64_t whole_limit)
{
    struct bracketing bracketing = bracketing_of(team);
    struct butterfly butterfly = {team, bracketing, leaf_of_member(bracketing, team->rank), whole_limit,
                                  NULL};
    if (butterfly.leaf >= bracketing.pairs) {
        exchange(schedule, &butterfly, 1, input, output, count);
        return;
    }
    int partner = team->rank ^ 1;
    if (team->rank < partner) {
        receive_and_combine(schedule, &butterfly, partner, input, output, count);
        exchange(schedule, &butterfly, 1, output, output, count);
        vector_send(schedule, team, partner, output, count);
    } else {
        vector_send(schedule, team, partner, input, count);
        schedule_wait(schedule);
        vector_receive(schedule, team, partner, output, count);
    }
    schedule_wait(schedule);
}

/* Rabenseifner's scheme: a reduce-scatter, then an allgather. */
static void allreduce_in_slices(struct schedule *schedule, const struct team *team, const char *input,
                                char *output, int64_t count)
{
    struct blocks slices =
        blocks_divide(schedule, &(struct buffer){(char *)input, count, schedule->datatype}, team->size);
    struct blocks results = slices;
    results.address = output;
    struct buffer own = slice_of(schedule, &results, team->rank);
    schedule_reduce_slices(schedule, team, &slices, own.address);
    struct payload reduced = payload_of(&own);
    schedule_allgather(schedule, team, &reduced, &results);
}

static void broadcast_result(struct schedule *schedule, const struct team *team, char *output, int64_t count)
{
    struct payload result = vector_payload(schedule, output, count);
    schedule_broadcast(schedule, team, 0, &result);
}

/* A butterfly has the fewest rounds, but all ranks run in each, which is slow where they share CPUs. */
static ALWAYS_INLINE enum algorithm choose_by_messages(const struct team *team, int64_t bytes)
{
    if (team->is_oversubscribed && team->size > 2)
        return bytes / team->size < OVERSUBSCRIBED_SLICE ? ALLREDUCE_ROOTED : ALLREDUCE_HALVING;
    if (team->size == 2 ? bytes > LONG_PAIR
                        : team->size <= SPLIT_MEMBER_LIMIT && bytes / team->size >= MIN_SLICE)
        return ALLREDUCE_SPLIT;
    return bytes <= SHORT_LIMIT ? ALLREDUCE_DOUBLING : ALLREDUCE_HALVING;
}

static enum algorithm choose(struct schedule *schedule, const struct team *team, int64_t bytes)
{
    enum algorithm preferred =
        bytes >= (int64_t)team->size * MIN_SLICE ? ALLREDUCE_STAGED : choose_by_messages(team, bytes);
    enum algorithm wanted = forced_or(ALLREDUCE_DOUBLING, ALLREDUCE_STAGED, preferred);
    if (wanted != ALLREDUCE_STAGED ||
        (shared_region_can_reduce(schedule) && staging_buffer_is_ready(schedule, team, is_forced(wanted))))
        return wanted;
    return choose_by_messages(team, bytes);
}

void schedule_allreduce(struct schedule *schedule, const struct team *team, const char *input, char *output,
                        int64_t count)
{
    int64_t bytes = count * schedule->datatype->size;
    if (team->size == 1 || bytes == 0) {
        vector_copy(schedule, output, input, count);
        return;
    }
    if (reduces_by_host(schedule, team)) {
        const struct team *within = &team->hosts->within;
        if (within->size > 1)
            schedule_reduce(schedule, within, 0, input, output, count);
        if (within->rank == 0)
            schedule_allreduce(schedule, &team->hosts->leaders, within->size > 1 ? output : input, output,
                               count);
        broadcast_result(schedule, within, output, count);
        return;
    }
    enum algorithm algorithm = choose(schedule, team, bytes);
    if (algorithm == ALLREDUCE_STAGED && staging_buffer_allreduce(schedule, input, output, count))
        return;
    switch (algorithm == ALLREDUCE_STAGED ? choose_by_messages(team, bytes) : algorithm) {
    case ALLREDUCE_DOUBLING:
        allreduce_by_butterfly(schedule, team, input, output, count, INT64_MAX);
        break;
    case ALLREDUCE_HALVING:
        allreduce_by_butterfly(schedule, team, input, output, count, bytes > SHORT_LIMIT ? SHORT_LIMIT : 0);
        break;
    case ALLREDUCE_ROOTED:
        schedule_reduce(schedule, team, 0, input, output, count);
        broadcast_result(schedule, team, output, count);
        break;
    default:
        allreduce_in_slices(schedule, team, input, output, count);
    }
}

int coll_allreduce(const void *input, void *output, int64_t count, struct datatype *datatype, struct op *op,
                   struct comm *comm, const struct form *form)
{
    struct reduction reduction = {input, count, output, count, datatype, op};
    int error = check_reduction(&reduction, !comm_is_inter(comm));
    if (error)
        return error;
    struct schedule storage;
    struct schedule *schedule = reduction_begin(&storage, &reduction, comm, COLLECTIVE_ALLREDUCE, 0, form);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    output = reduction.output;
    if (comm_is_inter(comm)) {
        schedule_reduce_across(schedule, reduction.input, output, count);
        broadcast_result(schedule, schedule_local_team(schedule), output, count);
    } else if (!shm_barrier_is_chosen(schedule->team, ALLREDUCE_IN_BARRIER, ALLREDUCE_STAGED) ||
               !shm_barrier_allreduce(schedule, reduction.input, output, count)) {
        schedule_allreduce(schedule, schedule->team, reduction.input, output, count);
    }
    return schedule_end(schedule, form);
}
