#include "node/node.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "node/doorbell.h"
#include "node/single_copy.h"

static bool is_shared;

/* Each rank compares its settings with those of the first to publish them, so all agree or one fails, and
 * none waits. */
static int first_local_rank;

static void publish_settings(void)
{
    struct node_memory_header *header = (struct node_memory_header *)node_memory.base;
    int32_t first = 0;
    node_memory.own->settings = common_settings_own();
    bool is_first = atomic_compare_exchange_strong(&header->first_local_rank, &first, boot.local_rank + 1);
    first_local_rank = is_first ? boot.local_rank : first - 1;
}

int node_open(int64_t transport_bytes)
{
    int error = node_memory_open(transport_bytes);
    if (error)
        return error;
    publish_settings();
    is_shared =
        transports_allow(node_memory_control_block(first_local_rank)->settings.transports, TRANSPORT_SHM);
    single_copy_offer();
    return MPI_SUCCESS;
}

int node_check_settings(void)
{
    char conflict[CONFLICT_TEXT_LIMIT];
    if (!common_settings_conflict(&node_memory_control_block(first_local_rank)->settings,
                                  OF_THIS_JOB_AND_HOST, boot.rank, conflict))
        return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER, "rank %d %s", boot.local_ranks[first_local_rank], conflict);
}

static int compare_ranks(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

int node_local_rank_of(struct process process)
{
    if (process.job != boot.job || (!is_shared && process.rank != boot.rank))
        return -1;
    if (boot.local_size == boot.job->size)
        return process.rank;
    const int *found = bsearch(&process.rank, boot.local_ranks, boot.local_size, sizeof(int), compare_ranks);
    return found ? (int)(found - boot.local_ranks) : -1;
}

void node_set_left(bool has_left)
{
    atomic_store(&node_memory.own->has_left, has_left);
    if (has_left && atomic_load(&node_memory.own->is_watched))
        for (int local_rank = 0; local_rank < boot.local_size; local_rank++)
            doorbell_wake(local_rank);
}

void node_wake(struct process process)
{
    doorbell_wake(node_local_rank_of(process));
}

/* Each side writes its flag before it reads the other's, so one of them sees both. */
bool node_has_left(int local_rank)
{
    struct control_block *other = node_memory_control_block(local_rank);
    if (!atomic_load(&other->is_watched))
        atomic_store(&other->is_watched, true);
    return atomic_load(&other->has_left);
}
