#include "net/liveness.h"

#include <stdio.h>

#include "base/error.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "boot/pmi_bootstrap.h"
#include "boot/pmi_local_ranks.h"
#include "net/connection.h"
#include "node/node_memory.h"
#include "os/clock.h"

enum { POLLS_BETWEEN_CLOCK_READS = 256 };

#define CHECK_INTERVAL SECOND

bool liveness_is_checked;

static struct {
    int64_t due;
    unsigned polls;
    struct connection *leaders[2]; /* to the first ranks of the hosts before and after this one */
    int leader_count;
} checks;

/* Under PMI, a host's number is its first rank. */
static int next_leader(int step)
{
    int rank = boot.rank;
    do
        rank = (int)(((int64_t)rank + boot.job->size + step) % boot.job->size);
    while (job_host_of(boot.job, rank) != rank);
    return rank;
}

int liveness_start(void)
{
    if (!pmi_bootstrap_ignores_deaths())
        return MPI_SUCCESS;
    bool is_leader = boot.local_size < boot.job->size && job_host_of(boot.job, boot.rank) == boot.rank;
    checks.leader_count = is_leader && settings_allow_network() ? LENGTH_OF(checks.leaders) : 0;
    for (int index = 0; index < checks.leader_count; index++) {
        checks.leaders[index] = connection_of((struct process){boot.job, next_leader(index ? 1 : -1)});
        if (!checks.leaders[index])
            return fail_no_memory("a connection");
        checks.leaders[index]->is_needed = true;
    }
    checks.due = clock_now() + CHECK_INTERVAL;
    liveness_is_checked = true;
    return MPI_SUCCESS;
}

static bool has_finalized(int local_rank)
{
    return atomic_load(&node_memory_control_block(local_rank)->has_left);
}

/* A rank that has finalized checks nobody, so this one checks the rank after it. The flag is read again since
 * the rank may have finalized and exited in between. */
static void check_this_host(void)
{
    int local_rank = boot.local_rank;
    do
        local_rank = (local_rank + 1) % boot.local_size;
    while (local_rank != boot.local_rank && has_finalized(local_rank));
    if (local_rank == boot.local_rank || !pmi_bootstrap_has_ended(boot.local_ranks[local_rank]) ||
        has_finalized(local_rank))
        return;
    char reason[HOST_NAME_LIMIT + 64];
    snprintf(reason, sizeof reason, "rank %d on %s is lost: it ended without finalizing",
             boot.local_ranks[local_rank], boot.host);
    boot_abort(1, reason);
}

/* Connects at the first call. True once there has been a connection, whose end then tells how the leader
 * ended.
 */
static bool check_leader(struct connection *connection)
{
    char text[MPI_MAX_ERROR_STRING];
    if (connection->is_lost)
        boot_abort(1, error_reason(connection_explain_loss(connection, MPI_ERR_PROC_ABORTED), text));
    connection_connect(connection);
    return connection->state == CONNECTION_OPEN || connection->state == CONNECTION_FINISHED;
}

static bool check_all(void)
{
    bool is_connected = true;
    check_this_host();
    for (int index = 0; index < checks.leader_count; index++)
        is_connected &= check_leader(checks.leaders[index]);
    return is_connected;
}

static void check_if_due(void)
{
    int64_t now = clock_now();
    if (now < checks.due)
        return;
    checks.due = now + CHECK_INTERVAL;
    check_all();
}

void liveness_poll(void)
{
    if (++checks.polls % POLLS_BETWEEN_CLOCK_READS == 0)
        check_if_due();
}

int64_t liveness_prepare_sleep(void)
{
    if (!liveness_is_checked)
        return FOREVER;
    check_if_due();
    return CHECK_INTERVAL;
}

bool liveness_may_leave(void)
{
    return !liveness_is_checked || check_all();
}
