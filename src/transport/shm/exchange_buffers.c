#include "transport/shm/exchange_buffers.h"

#include "boot/boot.h"

#define ALL_AT_HOME ((UINT32_C(1) << SHUTTLES_OF_A_RANK) - 1)

static struct {
    int shuttles[SHUTTLES_OF_A_RANK]; /* a stack that wraps, so that its bottom can go */
    unsigned top;
    int count;
    int due; /* from home, for pieces that came without one; with `count`, no more than the stack's size */
} hand = {.top = -1}; /* it wraps at once, where tests see it */

_Static_assert((SHUTTLES_OF_A_RANK & (SHUTTLES_OF_A_RANK - 1)) == 0, "`top` wraps at a multiple of this");

static int fetch_from_home(void)
{
    _Atomic uint32_t *away = &segment.own->shuttles_away;
    /* Orders the last holder's reading before this rank's writing. */
    uint32_t at_home = ~atomic_load_explicit(away, memory_order_acquire) & ALL_AT_HOME;
    if (!at_home)
        return NO_SHUTTLE;
    int number = __builtin_ctz(at_home);
    atomic_fetch_or_explicit(away, UINT32_C(1) << number, memory_order_relaxed);
    return boot.local_rank * SHUTTLES_OF_A_RANK + number;
}

static void send_home(int shuttle)
{
    struct station *home = segment_station(shuttle / SHUTTLES_OF_A_RANK);
    uint32_t bit = UINT32_C(1) << shuttle % SHUTTLES_OF_A_RANK;
    atomic_fetch_and_explicit(&home->shuttles_away, ~bit, memory_order_release);
}

int shuttle_take(void)
{
    if (hand.count > 0) {
        hand.count--;
        return hand.shuttles[--hand.top % SHUTTLES_OF_A_RANK];
    }
    if (hand.due == 0)
        return NO_SHUTTLE;
    hand.due--;
    return fetch_from_home();
}

static void push(int shuttle)
{
    int *place = &hand.shuttles[hand.top++ % SHUTTLES_OF_A_RANK];
    if (hand.count == SHUTTLES_OF_A_RANK)
        send_home(*place);
    else
        hand.count++;
    *place = shuttle;
}

void shuttle_keep(int shuttle)
{
    if (shuttle == NO_SHUTTLE)
        hand.due++;
    else
        push(shuttle);
    hand.due = (int)minimum(hand.due, SHUTTLES_OF_A_RANK - hand.count);
}
