#include "transport/shm/exchange_buffers.h"

#include "boot/boot.h"

#define ALL_OF_A_RANK ((UINT32_C(1) << EXCHANGE_BUFFERS_OF_A_RANK) - 1)

static struct {
    int exchange_buffers[EXCHANGE_BUFFERS_OF_A_RANK]; /* a stack that wraps, so that its bottom can go */
    unsigned top;
    int count;
    int due; /* of its own, for pieces that came without one; with `count`, no more than the stack's size */
} held = {.top = -1}; /* it wraps at once, where tests see it */

_Static_assert((EXCHANGE_BUFFERS_OF_A_RANK & (EXCHANGE_BUFFERS_OF_A_RANK - 1)) == 0,
               "`top` wraps at a multiple of this");

static int take_own(void)
{
    _Atomic uint32_t *lent = &node_memory.own->exchange_buffers_lent;
    /* Orders the last holder's reading before this rank's writing. */
    uint32_t unused = ~atomic_load_explicit(lent, memory_order_acquire) & ALL_OF_A_RANK;
    if (!unused)
        return NO_EXCHANGE_BUFFER;
    int number = __builtin_ctz(unused);
    atomic_fetch_or_explicit(lent, UINT32_C(1) << number, memory_order_relaxed);
    return boot.local_rank * EXCHANGE_BUFFERS_OF_A_RANK + number;
}

static void return_to_owner(int exchange_buffer)
{
    struct control_block *owner = node_memory_control_block(exchange_buffer / EXCHANGE_BUFFERS_OF_A_RANK);
    uint32_t bit = UINT32_C(1) << exchange_buffer % EXCHANGE_BUFFERS_OF_A_RANK;
    atomic_fetch_and_explicit(&owner->exchange_buffers_lent, ~bit, memory_order_release);
}

int exchange_buffer_take(void)
{
    if (held.count > 0) {
        held.count--;
        return held.exchange_buffers[--held.top % EXCHANGE_BUFFERS_OF_A_RANK];
    }
    if (held.due == 0)
        return NO_EXCHANGE_BUFFER;
    held.due--;
    return take_own();
}

static void push(int exchange_buffer)
{
    int *slot = &held.exchange_buffers[held.top++ % EXCHANGE_BUFFERS_OF_A_RANK];
    if (held.count == EXCHANGE_BUFFERS_OF_A_RANK)
        return_to_owner(*slot);
    else
        held.count++;
    *slot = exchange_buffer;
}

void exchange_buffer_keep(int exchange_buffer)
{
    if (exchange_buffer == NO_EXCHANGE_BUFFER)
        held.due++;
    else
        push(exchange_buffer);
    held.due = (int)minimum(held.due, EXCHANGE_BUFFERS_OF_A_RANK - held.count);
}
