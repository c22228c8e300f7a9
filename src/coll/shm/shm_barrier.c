#include "coll/shm/shm_barrier.h"

#include <stdatomic.h>

#include "base/assert.h"
#include "coll/schedule/reduction.h"
#include "coll/shm/shared_region.h"
#include "node/core_balancing.h"

enum { MEMBER_LIMIT = 32, OPERAND_LIMIT = 240, COLLECTIVES_BEFORE_BUILDING = 64, REGIONS_PER_PROCESS = 256 };

/* An episode is one use of the barrier. This state changes as one atomic word, so all members see an episode
 * either complete or be cancelled. */
struct barrier_state {
    _Alignas(8) uint32_t number; /* of the current episode */
    uint16_t arrivals;
    uint16_t outcomes; /* a set bit for each episode that completed, the latest lowest */
};

/* A member writes its slot before it arrives. The result stays until all have arrived at a later episode. */
struct barrier_region {
    _Atomic struct barrier_state state;
    _Alignas(16) char result[OPERAND_LIMIT];
    struct slot {
        _Alignas(CACHE_LINE) int tag;
        int bytes;
        _Alignas(16) char operand[OPERAND_LIMIT];
    } slots[];
};

struct episode {
    struct barrier_region *region;
    uint32_t number;
};

static int quota = REGIONS_PER_PROCESS;

void barrier_region_release(struct barrier_region *region)
{
    shared_region_release(region, &quota);
}

/* If building fails because the members' calls were mismatched, all try again at the next collective. */
static struct barrier_region *find_barrier_region(struct schedule *schedule, bool builds_now)
{
    const struct team *team = schedule->team;
    struct coll_state *state = team->comm->coll_state;
    if (!shared_region_applies(schedule, team) || team->size > MEMBER_LIMIT)
        return NULL;
    if (!state->has_tried_barrier_region &&
        (builds_now || team->comm->collectives > COLLECTIVES_BEFORE_BUILDING)) {
        state->barrier_region = shared_region_build(
            schedule, sizeof(struct barrier_region) + team->size * sizeof(struct slot), &quota);
        state->has_tried_barrier_region = !schedule->error;
    }
    return state->barrier_region;
}

/* Does nothing if the episode has ended already. The atomic update publishes the result. */
static void end_episode(const struct episode *episode, bool is_completed)
{
    struct barrier_state old = atomic_load(&episode->region->state);
    while (old.number == episode->number) {
        struct barrier_state next = {old.number + 1, 0, (uint16_t)(old.outcomes << 1 | is_completed)};
        if (atomic_compare_exchange_weak(&episode->region->state, &old, next))
            return;
    }
}

/* True for the last to arrive, unless the episode has ended. The atomic update publishes the slot. */
static bool arrive(const struct episode *episode, int members)
{
    struct barrier_state old = atomic_load(&episode->region->state);
    while (old.number == episode->number) {
        struct barrier_state next = {old.number, old.arrivals + 1, old.outcomes};
        if (atomic_compare_exchange_weak(&episode->region->state, &old, next))
            return next.arrivals == members;
    }
    return false;
}

static bool all_agree(const struct barrier_region *region, int members)
{
    for (const struct slot *slot = region->slots + 1; slot < region->slots + members; slot++)
        if (slot->tag != region->slots->tag || slot->bytes != region->slots->bytes)
            return false;
    return true;
}

static void reduce_slots(struct schedule *schedule, struct barrier_region *region)
{
    struct datatype *given = schedule->datatype;
    struct operands operands = {.team = schedule->team,
                                .slots = region->slots->operand,
                                .stride = sizeof(struct slot),
                                .own = region->slots[schedule->team->rank].operand,
                                .count = region->slots->bytes / given->basic->size};
    schedule->datatype = given->basic;
    combine_operands(schedule, &operands, region->result);
    schedule->datatype = given;
}

static bool has_ended(const struct wait *wait)
{
    const struct episode *episode = wait->subject;
    struct barrier_state seen = atomic_load(&episode->region->state);
    return seen.number != episode->number;
}

static void cancel(const struct wait *wait)
{
    end_episode(wait->subject, false);
}

static void arrive_and_wait(struct schedule *schedule, struct episode *episode, const struct payload *operand)
{
    ASSERT(operand->bytes <= OPERAND_LIMIT);
    struct barrier_region *region = episode->region;
    struct slot *slot = &region->slots[schedule->team->rank];
    slot->tag = schedule->tag;
    slot->bytes = (int)operand->bytes;
    /* A reduction this short has been copied to the host. */
    ASSERT(!operand->kind);
    payload_read(operand, 0, slot->operand, operand->bytes);
    if (arrive(episode, schedule->team->size)) {
        bool is_agreed = all_agree(region, schedule->team->size);
        if (is_agreed && operand->bytes > 0)
            reduce_slots(schedule, region);
        end_episode(episode, is_agreed);
        /* A member that always arrives last would otherwise make no progress on its receives and windows. */
        engine_progress();
        return;
    }
    balancing_await(shared_region_id(region) ^ (uint64_t)episode->number << 32);
    engine_wait(&(struct wait){.is_over = has_ended, .give_up = cancel, .subject = episode});
    balancing_await(0);
}

/* A profiled or checked job cancels every episode, since only messages show who waited for whom. */
static bool run_barrier(struct schedule *schedule, const struct payload *operand,
                        const struct payload *result, bool builds_now)
{
    struct coll_state *state = schedule->team->comm->coll_state;
    struct episode episode = {find_barrier_region(schedule, builds_now), state->next_shm_barrier};
    if (!episode.region)
        return false;
    if (schedule->error || engine_callbacks.all_waits)
        end_episode(&episode, false);
    else
        arrive_and_wait(schedule, &episode, operand);
    struct barrier_state seen = atomic_load(&episode.region->state);
    uint32_t age = seen.number - episode.number - 1;
    bool has_completed = age < 8 * sizeof seen.outcomes && seen.outcomes >> age & 1;
    /* A member that missed episodes, by calling other collectives in error, catches up here. */
    state->next_shm_barrier = has_completed ? episode.number + 1 : seen.number;
    if (has_completed)
        payload_write(result, 0, episode.region->result, result->bytes);
    return has_completed;
}

bool shm_barrier_run(struct schedule *schedule)
{
    static const struct payload nothing;
    return run_barrier(schedule, &nothing, &nothing, is_forced(BARRIER_IN_SHM));
}

bool shm_barrier_allreduce(struct schedule *schedule, const char *input, char *output, int64_t count)
{
    struct payload operand = vector_payload(schedule, input, count);
    struct payload result = vector_payload(schedule, output, count);
    return operand.bytes > 0 && operand.bytes <= OPERAND_LIMIT && shared_region_can_reduce(schedule) &&
           run_barrier(schedule, &operand, &result, is_forced(ALLREDUCE_IN_BARRIER));
}
