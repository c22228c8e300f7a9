#include "coll/shm/shm_barrier.h"

#include <stdatomic.h>

#include "coll/schedule/reduction.h"
#include "coll/shm/shared_region.h"
#include "node/core_balancing.h"

enum {
    MEMBER_LIMIT = 32,
    OPERAND_LIMIT = 240,
    COLLECTIVES_BEFORE_BUILDING = 64,
    BARRIER_REGIONS_OF_A_PROCESS = 256
};

/* The barrier region's state changes as one word, so a shared-memory barrier is either held or cancelled, for
 * all. */
struct barrier_state {
    _Alignas(8) uint32_t number; /* of the shared-memory barrier that is open */
    uint16_t arrivals;
    uint16_t outcomes; /* a set bit for each that was held, the latest lowest */
};

/* A member writes its slot before it arrives. The result stays until all have come to a later shared-memory
 * barrier. */
struct barrier_region {
    _Atomic struct barrier_state barrier_state;
    _Alignas(16) char result[OPERAND_LIMIT];
    struct slot {
        _Alignas(CACHE_LINE) int tag;
        int bytes;
        _Alignas(16) char operand[OPERAND_LIMIT];
    } slots[];
};

struct shm_barrier {
    struct barrier_region *barrier_region;
    uint32_t number;
};

static int allowance = BARRIER_REGIONS_OF_A_PROCESS;

void barrier_region_release(struct barrier_region *barrier_region)
{
    shared_region_release(barrier_region, &allowance);
}

/* Members that disagreed about a collective all try again at the next. */
static struct barrier_region *find_barrier_region(struct schedule *schedule, bool is_urgent)
{
    const struct team *team = schedule->team;
    struct coll_state *state = team->comm->coll_state;
    if (!shared_region_may_serve(schedule, team) || team->size > MEMBER_LIMIT)
        return NULL;
    if (!state->has_sought_barrier_region &&
        (is_urgent || team->comm->collectives > COLLECTIVES_BEFORE_BUILDING)) {
        state->barrier_region = shared_region_build(
            schedule, sizeof(struct barrier_region) + team->size * sizeof(struct slot), &allowance);
        state->has_sought_barrier_region = !schedule->error;
    }
    return state->barrier_region;
}

/* Does nothing if the shared-memory barrier is over already. Orders the result before the outcome. */
static void conclude(const struct shm_barrier *shm_barrier, bool is_held)
{
    struct barrier_state old = atomic_load(&shm_barrier->barrier_region->barrier_state);
    while (old.number == shm_barrier->number) {
        struct barrier_state next = {old.number + 1, 0, (uint16_t)(old.outcomes << 1 | is_held)};
        if (atomic_compare_exchange_weak(&shm_barrier->barrier_region->barrier_state, &old, next))
            return;
    }
}

/* True for the last to come to a shared-memory barrier that is still open. Orders each slot before that
 * member's look. */
static bool arrive(const struct shm_barrier *shm_barrier, int members)
{
    struct barrier_state old = atomic_load(&shm_barrier->barrier_region->barrier_state);
    while (old.number == shm_barrier->number) {
        struct barrier_state next = {old.number, old.arrivals + 1, old.outcomes};
        if (atomic_compare_exchange_weak(&shm_barrier->barrier_region->barrier_state, &old, next))
            return next.arrivals == members;
    }
    return false;
}

static bool all_agree(const struct barrier_region *barrier_region, int members)
{
    for (const struct slot *slot = barrier_region->slots + 1; slot < barrier_region->slots + members; slot++)
        if (slot->tag != barrier_region->slots->tag || slot->bytes != barrier_region->slots->bytes)
            return false;
    return true;
}

static void reduce_slots(struct schedule *schedule, struct barrier_region *barrier_region)
{
    struct datatype *given = schedule->datatype;
    struct operands operands = {.team = schedule->team,
                                .slots = barrier_region->slots->operand,
                                .stride = sizeof(struct slot),
                                .own = barrier_region->slots[schedule->team->rank].operand,
                                .count = barrier_region->slots->bytes / given->basic->size};
    schedule->datatype = given->basic;
    combine_operands(schedule, &operands, barrier_region->result);
    schedule->datatype = given;
}

static bool is_concluded(const struct wait *wait)
{
    const struct shm_barrier *shm_barrier = wait->subject;
    struct barrier_state barrier_state = atomic_load(&shm_barrier->barrier_region->barrier_state);
    return barrier_state.number != shm_barrier->number;
}

static void cancel(const struct wait *wait)
{
    conclude(wait->subject, false);
}

static void attend(struct schedule *schedule, struct shm_barrier *shm_barrier, const struct payload *operand)
{
    struct barrier_region *barrier_region = shm_barrier->barrier_region;
    struct slot *slot = &barrier_region->slots[schedule->team->rank];
    slot->tag = schedule->tag;
    slot->bytes = (int)operand->bytes;
    payload_read(operand, 0, slot->operand, operand->bytes);
    if (arrive(shm_barrier, schedule->team->size)) {
        bool is_agreed = all_agree(barrier_region, schedule->team->size);
        if (is_agreed && operand->bytes > 0)
            reduce_slots(schedule, barrier_region);
        conclude(shm_barrier, is_agreed);
        /* A member that always comes last would otherwise never serve its receives and windows. */
        engine_progress();
        return;
    }
    balancing_await(shared_region_name(barrier_region) ^ (uint64_t)shm_barrier->number << 32);
    engine_wait(&(struct wait){.is_over = is_concluded, .give_up = cancel, .subject = shm_barrier});
    balancing_await(0);
}

/* A profile needs the messages, to tell who waited for whom. */
static bool run_barrier(struct schedule *schedule, const struct payload *operand,
                        const struct payload *result, bool is_urgent)
{
    struct coll_state *state = schedule->team->comm->coll_state;
    struct shm_barrier shm_barrier = {find_barrier_region(schedule, is_urgent), state->next_shm_barrier};
    if (!shm_barrier.barrier_region)
        return false;
    if (schedule->error || engine_callbacks.all_waits)
        conclude(&shm_barrier, false);
    else
        attend(schedule, &shm_barrier, operand);
    struct barrier_state barrier_state = atomic_load(&shm_barrier.barrier_region->barrier_state);
    uint32_t age = barrier_state.number - shm_barrier.number - 1;
    bool was_held = age < 8 * sizeof barrier_state.outcomes && barrier_state.outcomes >> age & 1;
    /* A member that missed shared-memory barriers, by calling other collectives in error, catches up here. */
    state->next_shm_barrier = was_held ? shm_barrier.number + 1 : barrier_state.number;
    if (was_held)
        payload_write(result, 0, shm_barrier.barrier_region->result, result->bytes);
    return was_held;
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
