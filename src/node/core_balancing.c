#include "node/core_balancing.h"

#include <errno.h>

#include "base/error.h"
#include "boot/boot.h"
#include "node/doorbell.h"
#include "os/affinity.h"
#include "os/clock.h"
#include <string.h>

#define TIME_BETWEEN_CHECKS (200 * MICROSECOND)
#define TIME_BETWEEN_MOVES (2 * MILLISECOND)

/* With more ranks, one more or less on a core matters little, and reading all their control blocks costs
 * much. */
enum { MOST_RANKS_TO_BALANCE = 64 };

/* -1 if the rank has never published it. */
static int last_core(const struct control_block *control_block)
{
    return atomic_load_explicit(&control_block->core, memory_order_relaxed) - 1;
}

/* -1 if the rank sleeps, too. */
static int core_in_use(int local_rank)
{
    const struct control_block *control_block = node_memory_control_block(local_rank);
    bool is_awake = atomic_load_explicit(&control_block->sleep, memory_order_relaxed) == SLEEP_NOT;
    return is_awake ? last_core(control_block) : -1;
}

static int publish_core(void)
{
    int core = affinity_current_cpu();
    if (last_core(node_memory.own) != core)
        atomic_store_explicit(&node_memory.own->core, core + 1, memory_order_relaxed);
    return core;
}

void balancing_await(uint64_t event)
{
    atomic_store_explicit(&node_memory.own->awaited, event, memory_order_relaxed);
}

static uint64_t awaited_at(const struct control_block *control_block)
{
    return atomic_load_explicit(&control_block->awaited, memory_order_relaxed);
}

static bool has_work(const struct control_block *control_block)
{
    if (awaited_at(control_block) && awaited_at(control_block) != awaited_at(node_memory.own))
        return true;
    return !atomic_load_explicit(&control_block->is_waiting, memory_order_relaxed) ||
           atomic_load_explicit(&control_block->senders, memory_order_relaxed) != 0;
}

bool balancing_is_core_wanted(void)
{
    if (boot.local_size > MOST_RANKS_TO_BALANCE)
        return true;
    int own_core = publish_core();
    for (int local_rank = 0; local_rank < boot.local_size; local_rank++) {
        const struct control_block *control_block = node_memory_control_block(local_rank);
        int core = last_core(control_block);
        if (local_rank != boot.local_rank && (core == own_core || core < 0) && has_work(control_block))
            return true;
    }
    return false;
}

/* Of the ranks on a core only the last may leave, so that they don't all go at once. */
static bool is_last_of_several(int core)
{
    bool has_company = false;
    for (int local_rank = 0; local_rank < boot.local_size; local_rank++) {
        if (local_rank == boot.local_rank || core_in_use(local_rank) != core)
            continue;
        if (local_rank > boot.local_rank)
            return false;
        has_company = true;
    }
    return has_company;
}

/* The allowed cores that would still have fewer ranks than this one has now. */
static cpu_set_t find_emptier_cores(const cpu_set_t *allowed, int own_core)
{
    uint16_t ranks[CPU_SETSIZE] = {0};
    for (int local_rank = 0; local_rank < boot.local_size; local_rank++) {
        int core = core_in_use(local_rank);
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
    if (!affinity_get(&allowed, 1))
        return false;
    cpu_set_t emptier = find_emptier_cores(&allowed, own_core);
    if (CPU_COUNT(&emptier) == 0 || !affinity_set(&emptier, 1))
        return false;
    if (!affinity_set(&allowed, 1))
        error_print("cannot restore this thread's CPU affinity: %s", strerror(errno));
    publish_core();
    return true;
}

void balancing_spread(int64_t now)
{
    static int64_t next_check;
    if (boot.is_oversubscribed && boot.local_size > MOST_RANKS_TO_BALANCE)
        return;
    int core = publish_core();
    if (now < next_check || core < 0 || core >= CPU_SETSIZE)
        return;
    bool has_moved = is_last_of_several(core) && move_to_emptier_core(core);
    next_check = now + (has_moved ? TIME_BETWEEN_MOVES : TIME_BETWEEN_CHECKS);
}
