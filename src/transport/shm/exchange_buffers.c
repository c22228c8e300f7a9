#include "transport/shm/exchange_buffers.h"

#include "boot/boot.h"

#define ALL_AT_HOME ((UINT32_C(1) << EXCHANGE_BUFFERS_OF_A_RANK) - 1)

static struct {
    int exchange_buffers[EXCHANGE_BUFFERS_OF_A_RANK]; /* a stack that wraps, so that its bottom can go */
    unsigned top;
    int count;
    int due; /* from home, for pieces that came without one; with `count`, no more than the stack's size */
} hand = {.top = -1}; /* it wraps at once, where tests see it */

_Static_assert((EXCHANGE_BUFFERS_OF_A_RANK & (EXCHANGE_BUFFERS_OF_A_RANK - 1)) == 0,
               "`top` wraps at a multiple of this");

static int fetch_from_home(void)
{
    _Atomic uint32_t *away = &node_memory.own->exchange_buffers_away;
    /* Orders the last holder's reading before this rank's writing. */
    uint32_t at_home = ~atomic_load_explicit(away, memory_order_acquire) & ALL_AT_HOME;
    if (!at_home)
        return NO_EXCHANGE_BUFFER;
    int number = __builtin_ctz(at_home);
    atomic_fetch_or_explicit(away, UINT32_C(1) << number, memory_order_relaxed);
    return boot.local_rank * EXCHANGE_BUFFERS_OF_A_RANK + number;
}

static void send_home(int exchange_buffer)
{
    struct control_block *home = node_memory_control_block(exchange_buffer / EXCHANGE_BUFFERS_OF_A_RANK);
    uint32_t bit = UINT32_C(1) << exchange_buffer % EXCHANGE_BUFFERS_OF_A_RANK;
    atomic_fetch_and_explicit(&home->exchange_buffers_away, ~bit, memory_order_release);
}

int exchange_buffer_take(void)
{
    if (hand.count > 0) {
        hand.count--;
        return hand.exchange_buffers[--hand.top % EXCHANGE_BUFFERS_OF_A_RANK];
    }
    if (hand.due == 0)
        return NO_EXCHANGE_BUFFER;
    hand.due--;
    return fetch_from_home();
}

static void push(int exchange_buffer)
{
    int *local_rank = &hand.exchange_buffers[hand.top++ % EXCHANGE_BUFFERS_OF_A_RANK];
    if (hand.count == EXCHANGE_BUFFERS_OF_A_RANK)
        send_home(*local_rank);
    else
        hand.count++;
    *local_rank = exchange_buffer;
}

void exchange_buffer_keep(int exchange_buffer)
{
    if (exchange_buffer == NO_EXCHANGE_BUFFER)
        hand.due++;
    else
        push(exchange_buffer);
    hand.due = (int)minimum(hand.due, EXCHANGE_BUFFERS_OF_A_RANK - hand.count);
}
