#include "transport/shm/placement.h"

#include <errno.h>
#include <sched.h>

#include "base/error.h"
#include "base/system.h"
#include "boot/boot.h"
#include "transport/shm/doorbell.h"

#define TIME_BETWEEN_LOOKS (200 * MICROSECOND)
#define TIME_BETWEEN_MOVES (2 * MILLISECOND)

/* -1 if the rank sleeps, or has never said. */
static int core_of(int place)
{
    const struct station *station = segment_station(place);
    bool is_awake = atomic_load_explicit(&station->sleep, memory_order_relaxed) == SLEEP_NOT;
    return is_awake ? atomic_load_explicit(&station->core, memory_order_relaxed) - 1 : -1;
}

static void publish_core(void)
{
    atomic_store_explicit(&segment.own->core, sched_getcpu() + 1, memory_order_relaxed);
}

static void move_to_free_core(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    cpu_set_t free_cores = allowed;
    for (int place = 0; place < boot.local_size; place++)
        if (core_of(place) >= 0)
            CPU_CLR(core_of(place), &free_cores);
    if (CPU_COUNT(&free_cores) == 0 || sched_setaffinity(0, sizeof free_cores, &free_cores) != 0)
        return;
    if (sched_setaffinity(0, sizeof allowed, &allowed) != 0)
        error_print("cannot restore this thread's CPU affinity: %s", strerror(errno));
    publish_core();
}

void placement_avoid_neighbors(int64_t now)
{
    static int64_t next_look;
    publish_core();
    if (now < next_look)
        return;
    next_look = now + TIME_BETWEEN_LOOKS;
    int core = core_of(boot.local_rank);
    for (int place = 0; place < boot.local_rank && core >= 0; place++) {
        if (core_of(place) == core) {
            move_to_free_core();
            next_look = now + TIME_BETWEEN_MOVES;
            return;
        }
    }
}
