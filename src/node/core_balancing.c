#include "node/core_balancing.h"

#include <errno.h>
#include <sched.h>

#include "base/error.h"
#include "boot/boot.h"
#include "node/doorbell.h"
#include "os/system.h"

#define TIME_BETWEEN_LOOKS (200 * MICROSECOND)
#define TIME_BETWEEN_MOVES (2 * MILLISECOND)

/* In a larger crowd, one rank more or less on a core matters little, and asking all of them costs much. */
enum { LARGEST_CROWD = 64 };

/* -1 if the rank has never said. */
static int last_core(const struct station *station)
{
    return atomic_load_explicit(&station->core, memory_order_relaxed) - 1;
}

/* -1 if the rank sleeps, too. */
static int core_in_use(int place)
{
    const struct station *station = segment_station(place);
    bool is_awake = atomic_load_explicit(&station->sleep, memory_order_relaxed) == SLEEP_NOT;
    return is_awake ? last_core(station) : -1;
}

static int publish_core(void)
{
    int core = sched_getcpu();
    if (last_core(segment.own) != core)
        atomic_store_explicit(&segment.own->core, core + 1, memory_order_relaxed);
    return core;
}

void placement_await(uint64_t event)
{
    atomic_store_explicit(&segment.own->awaited, event, memory_order_relaxed);
}

static uint64_t awaited_at(const struct station *station)
{
    return atomic_load_explicit(&station->awaited, memory_order_relaxed);
}

static bool has_work(const struct station *station)
{
    if (awaited_at(station) && awaited_at(station) != awaited_at(segment.own))
        return true;
    return !atomic_load_explicit(&station->is_attentive, memory_order_relaxed) ||
           atomic_load_explicit(&station->senders, memory_order_relaxed) != 0;
}

bool placement_is_core_wanted(void)
{
    if (boot.local_size > LARGEST_CROWD)
        return true;
    int own_core = publish_core();
    for (int place = 0; place < boot.local_size; place++) {
        const struct station *station = segment_station(place);
        int core = last_core(station);
        if (place != boot.local_rank && (core == own_core || core < 0) && has_work(station))
            return true;
    }
    return false;
}

/* Of the ranks on a core only the last may leave, so that they don't all go at once. */
static bool is_last_of_several(int core)
{
    bool has_company = false;
    for (int place = 0; place < boot.local_size; place++) {
        if (place == boot.local_rank || core_in_use(place) != core)
            continue;
        if (place > boot.local_rank)
            return false;
        has_company = true;
    }
    return has_company;
}

/* The allowed cores that would still have fewer ranks than this one has now. */
static cpu_set_t find_emptier_cores(const cpu_set_t *allowed, int own_core)
{
    uint16_t ranks[CPU_SETSIZE] = {0};
    for (int place = 0; place < boot.local_size; place++) {
        int core = core_in_use(place);
        if (core >= 0 && core < CPU_SETSIZE)
            ranks[core]++;
    }
    cpu_set_t emptier = *allowed;
    for (int core = 0, left = CPU_COUNT(allowed); left > 0 && core < CPU_SETSIZE; core++) {
        left -= CPU_ISSET(core, allowed) != 0;
        if (ranks[core] + 1 >= ranks[own_core])
            CPU_CLR(core, &emptier);
    }
    return emptier;
}

static bool move_to_emptier_core(int own_core)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return false;
    cpu_set_t emptier = find_emptier_cores(&allowed, own_core);
    if (CPU_COUNT(&emptier) == 0 || sched_setaffinity(0, sizeof emptier, &emptier) != 0)
        return false;
    if (sched_setaffinity(0, sizeof allowed, &allowed) != 0)
        error_print("cannot restore this thread's CPU affinity: %s", strerror(errno));
    publish_core();
    return true;
}

void placement_spread(int64_t now)
{
    static int64_t next_look;
    if (boot.is_crowded && boot.local_size > LARGEST_CROWD)
        return;
    int core = publish_core();
    if (now < next_look || core < 0 || core >= CPU_SETSIZE)
        return;
    bool has_moved = is_last_of_several(core) && move_to_emptier_core(core);
    next_look = now + (has_moved ? TIME_BETWEEN_MOVES : TIME_BETWEEN_LOOKS);
}
