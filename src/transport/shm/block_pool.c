#include "transport/shm/block_pool.h"

#include "boot/boot.h"

enum { MOST_SHARES = 4, NO_BLOCK = -1 };

static struct {
    int untouched; /* blocks from here on were never used, and cost no memory yet */
    int free_count;
    unsigned first_free;
    int16_t free[POOL_BLOCK_LIMIT]; /* a queue, so that each block makes the whole round */
    int16_t next_lent[POOL_BLOCK_LIMIT];
    uint64_t lent_at[POOL_BLOCK_LIMIT];
    struct list borrowers;
} pool = {.first_free = -POOL_BLOCK_LIMIT}; /* it wraps early, where tests see it */

_Static_assert((POOL_BLOCK_LIMIT & (POOL_BLOCK_LIMIT - 1)) == 0, "`first_free` wraps at a multiple of this");

static void reclaim(struct channel *channel)
{
    /* Orders the reader's copies out of the blocks before their reuse. */
    uint64_t read =
        atomic_load_explicit(&channel->peer->ring.cursor.ring->read_position, memory_order_acquire);
    while (channel->block_count > 0 && pool.lent_at[channel->oldest_block] < read) {
        pool.free[(pool.first_free + pool.free_count++) % POOL_BLOCK_LIMIT] = (int16_t)channel->oldest_block;
        channel->oldest_block = pool.next_lent[channel->oldest_block];
        if (--channel->block_count == 0)
            list_remove(&pool.borrowers, &channel->borrower);
    }
}

static int take_block(void)
{
    if (pool.free_count == 0 && pool.untouched < shm_layout.pool_blocks)
        return pool.untouched++;
    for (struct link *link = pool.borrowers.first; link && pool.free_count == 0;) {
        struct channel *borrower = CONTAINER_OF(link, struct channel, borrower);
        link = link->next;
        reclaim(borrower);
    }
    if (pool.free_count == 0)
        return NO_BLOCK;
    pool.free_count--;
    return pool.free[pool.first_free++ % POOL_BLOCK_LIMIT];
}

/* Ranks that share a core share its cache, so they reuse a block as soon as they can. The others look at the
 * reader's position, which costs a miss, only when they must. They also gain from a long round: a line that
 * has left the reader's own cache is cheaper to overwrite. */
static bool add_block(struct channel *channel)
{
    int share = shm_layout.pool_blocks / (int)minimum(maximum(boot.local_size - 1, 1), MOST_SHARES);
    if (channel->block_count == share || (boot.is_oversubscribed && pool.free_count == 0))
        reclaim(channel);
    int block = channel->block_count < share ? take_block() : NO_BLOCK;
    if (block == NO_BLOCK)
        return false;
    if (channel->block_count++ == 0) {
        channel->oldest_block = block;
        list_append(&pool.borrowers, &channel->borrower);
    } else {
        pool.next_lent[channel->newest_block] = (int16_t)block;
    }
    channel->newest_block = block;
    channel->newest_used = 0;
    return true;
}

int pool_lend(struct channel *channel, int bytes)
{
    bool fits = channel->block_count > 0 && channel->newest_used + bytes <= BLOCK_SIZE;
    if (!fits && !add_block(channel))
        return NOT_IN_POOL;
    int offset = channel->newest_block * BLOCK_SIZE + channel->newest_used;
    channel->newest_used += (int)round_up(bytes, CACHE_LINE);
    pool.lent_at[channel->newest_block] = channel->peer->ring.cursor.position;
    return offset;
}
