#include "coll/algorithms/collectives.h"
#include "coll/schedule/reduction.h"
#include "coll/shm/shared_region.h"
#include "coll/shm/shm_barrier.h"
#include "coll/shm/staging_buffer.h"

enum { SHORT_LIMIT = 8 * KIB, LEAST_SLICE = 8 * KIB, CROWDED_SLICE = 64 * KIB, LONG_PAIR = 4 * MIB };
enum { NEAR_MEMBERS = 32 };

/* The leaves of the bracketing exchange with partners at distances 1, 2, 4 and so on. */
struct butterfly {
    const struct team *team;
    struct bracketing bracketing;
    int leaf;
    int64_t whole_limit; /* in bytes; partners share the work on longer vectors */
    char *incoming;      /* made at its first use, which is its longest */
};

/* Ends a round that combines the partner's vector with `value` into `output`. */
static ALWAYS_INLINE void absorb(struct plan *plan, struct butterfly *butterfly, int partner,
                                 const char *value, char *output, int64_t count)
{
    bool is_left = butterfly->team->rank < partner;
    bool is_output_free = value != output && (is_left || plan->op->is_predefined);
    if (!is_output_free && !butterfly->incoming)
        butterfly->incoming = vector_create(plan, count);
    char *incoming = is_output_free ? output : butterfly->incoming;
    struct payload payload = vector_payload(plan, incoming, count);
    plan_receive_last(plan, butterfly->team, partner, &payload);
    plan_combine(plan, is_left ? value : incoming, is_left ? incoming : value, output, count);
}

static int partner_at(const struct butterfly *butterfly, int distance)
{
    return first_member_of_leaf(butterfly->bracketing, butterfly->leaf ^ distance);
}

static void halve(struct plan *plan, struct butterfly *butterfly, int distance, const char *value,
                  char *output, int64_t count);

/* The rounds from `distance` on: recursive halving while the vector is long, and then recursive doubling. */
static ALWAYS_INLINE void exchange(struct plan *plan, struct butterfly *butterfly, int distance,
                                   const char *value, char *output, int64_t count)
{
    if (distance < butterfly->bracketing.leaves && count * plan->datatype->size > butterfly->whole_limit) {
        halve(plan, butterfly, distance, value, output, count);
        return;
    }
    for (; distance < butterfly->bracketing.leaves; distance *= 2, value = output) {
        int partner = partner_at(butterfly, distance);
        vector_send(plan, butterfly->team, partner, value, count);
        absorb(plan, butterfly, partner, value, output, count);
    }
}

/* Each partner takes one half through the remaining rounds, and they then swap the results. */
static void halve(struct plan *plan, struct butterfly *butterfly, int distance, const char *value,
                  char *output, int64_t count)
{
    const struct team *team = butterfly->team;
    int partner = partner_at(butterfly, distance);
    bool is_left = team->rank < partner;
    int64_t kept = is_left ? count / 2 : count - count / 2;
    int64_t kept_start = is_left ? 0 : count / 2;
    int64_t given_start = is_left ? count / 2 : 0;
    char *result = vector_at(plan, output, kept_start);
    vector_send(plan, team, partner, vector_at(plan, value, given_start), count - kept);
    absorb(plan, butterfly, partner, vector_at(plan, value, kept_start), result, kept);
    exchange(plan, butterfly, 2 * distance, result, result, kept);
    vector_send(plan, team, partner, result, kept);
    vector_receive(plan, team, partner, vector_at(plan, output, given_start), count - kept);
    plan_wait(plan);
}

/* The second member of a pair leaves the exchanges to the first. */
static void allreduce_by_butterfly(struct plan *plan, const struct team *team, const char *input,
                                   char *output, int64_t count, int64_t whole_limit)
{
    struct bracketing bracketing = bracketing_of(team);
    struct butterfly butterfly = {team, bracketing, leaf_of_member(bracketing, team->rank), whole_limit,
                                  NULL};
    if (butterfly.leaf >= bracketing.pairs) {
        exchange(plan, &butterfly, 1, input, output, count);
        return;
    }
    int partner = team->rank ^ 1;
    if (team->rank < partner) {
        absorb(plan, &butterfly, partner, input, output, count);
        exchange(plan, &butterfly, 1, output, output, count);
        vector_send(plan, team, partner, output, count);
    } else {
        vector_send(plan, team, partner, input, count);
        plan_wait(plan);
        vector_receive(plan, team, partner, output, count);
    }
    plan_wait(plan);
}

/* Reduce-scatter and allgather. */
static void allreduce_in_slices(struct plan *plan, const struct team *team, const char *input, char *output,
                                int64_t count)
{
    struct blocks slices =
        blocks_divide(plan, &(struct buffer){(char *)input, count, plan->datatype}, team->size);
    struct blocks results = slices;
    results.address = output;
    struct buffer own = slice_of(plan, &results, team->rank);
    plan_reduce_slices(plan, team, &slices, own.address);
    struct payload reduced = payload_of(&own);
    plan_allgather(plan, team, &reduced, &results);
}

static void share_result(struct plan *plan, const struct team *team, char *output, int64_t count)
{
    struct payload result = vector_payload(plan, output, count);
    plan_broadcast(plan, team, 0, &result);
}

/* A butterfly has the fewest rounds, but every rank works in each, which a crowded host pays for in turns. */
static ALWAYS_INLINE enum algorithm fittest_by_messages(const struct team *team, int64_t bytes)
{
    if (team->is_crowded && team->size > 2)
        return bytes / team->size < CROWDED_SLICE ? ALLREDUCE_ROOTED : ALLREDUCE_HALVING;
    if (team->size == 2 ? bytes > LONG_PAIR : team->size <= NEAR_MEMBERS && bytes / team->size >= LEAST_SLICE)
        return ALLREDUCE_SPLIT;
    return bytes <= SHORT_LIMIT ? ALLREDUCE_DOUBLING : ALLREDUCE_HALVING;
}

static enum algorithm choose(struct plan *plan, const struct team *team, int64_t bytes)
{
    enum algorithm fittest =
        bytes >= (int64_t)team->size * LEAST_SLICE ? ALLREDUCE_STAGED : fittest_by_messages(team, bytes);
    enum algorithm wanted = forced_or(ALLREDUCE_DOUBLING, ALLREDUCE_STAGED, fittest);
    if (wanted != ALLREDUCE_STAGED ||
        (commons_can_reduce(plan) && stage_is_ready(plan, team, is_forced(wanted))))
        return wanted;
    return fittest_by_messages(team, bytes);
}

void plan_allreduce(struct plan *plan, const struct team *team, const char *input, char *output,
                    int64_t count)
{
    int64_t bytes = count * plan->datatype->size;
    if (team->size == 1 || bytes == 0) {
        vector_copy(plan, output, input, count);
        return;
    }
    if (reduces_by_host(plan, team)) {
        const struct team *within = &team->hosts->within;
        if (within->size > 1)
            plan_reduce(plan, within, 0, input, output, count);
        if (within->rank == 0)
            plan_allreduce(plan, &team->hosts->leaders, within->size > 1 ? output : input, output, count);
        share_result(plan, within, output, count);
        return;
    }
    switch (choose(plan, team, bytes)) {
    case ALLREDUCE_DOUBLING:
        allreduce_by_butterfly(plan, team, input, output, count, INT64_MAX);
        break;
    case ALLREDUCE_HALVING:
        allreduce_by_butterfly(plan, team, input, output, count, bytes > SHORT_LIMIT ? SHORT_LIMIT : 0);
        break;
    case ALLREDUCE_ROOTED:
        plan_reduce(plan, team, 0, input, output, count);
        share_result(plan, team, output, count);
        break;
    case ALLREDUCE_STAGED:
        stage_allreduce(plan, input, output, count);
        break;
    default:
        allreduce_in_slices(plan, team, input, output, count);
    }
}

int coll_allreduce(const void *input, void *output, int64_t count, struct datatype *datatype, struct op *op,
                   struct comm *comm, const struct form *form)
{
    struct reduction reduction = {input, count, output, count, datatype, op};
    int error = check_reduction(&reduction, !comm_is_inter(comm));
    if (error)
        return error;
    struct plan storage;
    struct plan *plan = reduction_begin(&storage, &reduction, comm, COLLECTIVE_ALLREDUCE, 0, form);
    if (!plan)
        return MPI_ERR_NO_MEM;
    if (comm_is_inter(comm)) {
        plan_reduce_across(plan, input, output, count);
        share_result(plan, plan_local_team(plan), output, count);
    } else if (!meeting_is_chosen(plan->team, ALLREDUCE_MEETING, ALLREDUCE_STAGED) ||
               !meeting_allreduce(plan, reduction.input, output, count)) {
        plan_allreduce(plan, plan->team, reduction.input, output, count);
    }
    return plan_end(plan, form);
}
