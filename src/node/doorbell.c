#include "node/doorbell.h"

#include <errno.h>

#include "base/error.h"
#include "boot/boot.h"
#include "os/epoll.h"
#include "os/futex.h"
#include <string.h>

#define BIT(position) (UINT64_C(1) << (position))

static int wakeup_fd_of(int local_rank)
{
    return boot.share.wakeup_fds[local_rank % boot.share.wakeup_fd_count];
}

/* The caller has fenced since it published. */
static void wake_if_asleep(struct control_block *control_block, int local_rank)
{
    if (likely(atomic_load(&control_block->sleep) == SLEEP_NOT))
        return;
    uint32_t state = atomic_exchange(&control_block->sleep, SLEEP_NOT);
    if (state == SLEEP_ON_FUTEX)
        futex_wake(&control_block->sleep);
    else if (state == SLEEP_IN_EPOLL && !wakeup_fd_signal(wakeup_fd_of(local_rank)))
        error_fatal("cannot wake a rank: %s; did the program close a descriptor of MPI's?", strerror(errno));
}

void doorbell_ring(int sender, int receiver)
{
    struct control_block *control_block = node_memory_control_block(receiver);
    int beyond = sender - DIRECT_SENDERS;
    if (beyond >= 0)
        atomic_fetch_or(&control_block->more_senders[beyond / 64], BIT(beyond % 64));
    /* Orders the ring's record before the mark, and the mark before reading `sleep`. */
    atomic_fetch_or(&control_block->senders, BIT(minimum(sender, DIRECT_SENDERS)));
    wake_if_asleep(control_block, receiver);
}

void doorbell_wake(int local_rank)
{
    /* Orders whatever the caller published before reading `sleep`. */
    full_fence();
    wake_if_asleep(node_memory_control_block(local_rank), local_rank);
}

void doorbell_wake_self(void)
{
    doorbell_wake(boot.local_rank);
}

static void handle_marked(uint64_t marks, int first, void (*handle)(int sender))
{
    for (; marks; marks &= marks - 1)
        handle(first + __builtin_ctzll(marks));
}

void doorbell_take(void (*handle)(int sender))
{
    uint64_t marks = atomic_exchange(&node_memory.own->senders, 0);
    handle_marked(marks & ~BIT(DIRECT_SENDERS), 0, handle);
    if (!(marks & BIT(DIRECT_SENDERS)))
        return;
    _Atomic uint64_t *word = node_memory.own->more_senders;
    for (int first = DIRECT_SENDERS; first < boot.local_size; first += 64, word++)
        if (atomic_load(word))
            handle_marked(atomic_exchange(word, 0), first, handle);
}

void doorbell_announce_sleep(enum sleep_state state)
{
    atomic_store_explicit(&node_memory.own->sleep, state, memory_order_relaxed);
    /* Orders the announcement before the last look at what is awaited. */
    full_fence();
}

void doorbell_sleep(int64_t timeout)
{
    futex_wait(&node_memory.own->sleep, SLEEP_ON_FUTEX, timeout);
}

int doorbell_descriptor(void)
{
    return wakeup_fd_of(boot.local_rank);
}
