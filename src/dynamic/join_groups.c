/* A group's description is its members' ids for the new communicator, and the encoded group with their
 * network addresses. */
#include "dynamic/join_groups.h"

#include <stdio.h>
#include <stdlib.h>

#include "coll/algorithms/internal.h"
#include "comm/construct.h"
#include "comm/share_addresses.h"
#include "dynamic/other_jobs.h"
#include "engine/message.h"
#include "engine/peer.h"
#include "object/argument_checks.h"
#include "object/group_encoding.h"

/* The root's report names an error by its position here, since the classes differ between ABIs. */
static const int outcomes[] = {MPI_SUCCESS,  MPI_ERR_SPAWN,      MPI_ERR_PORT,   MPI_ERR_ARG,
                               MPI_ERR_INFO, MPI_ERR_INFO_VALUE, MPI_ERR_NO_MEM, MPI_ERR_OTHER};

struct report {
    uint32_t outcome;
    uint32_t length; /* of the other group's description */
    char explanation[SPAWN_REASON_LIMIT];
};

int check_root_info(MPI_Info handle, const char *name, struct info **info)
{
    *info = NULL;
    return handle == MPI_INFO_NULL ? MPI_SUCCESS : check_info(handle, name, info);
}

static int exchange_at_root(const struct group *group, const struct draft_ids *ids, root_exchange *exchange,
                            void *subject, struct writer *other)
{
    void *bytes;
    int64_t length;
    int error = group_encode(group, &bytes, &length);
    if (error)
        return error;
    struct writer own = {0};
    put_bytes(&own, ids, group->size * sizeof *ids);
    put_raw(&own, bytes, length);
    free(bytes);
    error = own.failed ? fail_no_memory("a group's description") : exchange(subject, &own, other);
    free(own.bytes);
    return error;
}

static struct report report_of(int error, const struct writer *other)
{
    struct report report = {.length = other->length};
    while (report.outcome < LENGTH_OF(outcomes) - 1 && outcomes[report.outcome] != error)
        report.outcome++;
    char text[MPI_MAX_ERROR_STRING];
    snprintf(report.explanation, sizeof report.explanation, "%s", error_reason(error, text));
    return report;
}

/* Gives every rank the root's error, or else the description that it got. */
static int broadcast_report(struct comm *comm, int root, int root_error, struct writer *other)
{
    struct report report = report_of(root_error, other);
    int error = internal_broadcast(comm, root, &report, sizeof report);
    if (error || root_error)
        return first_error(root_error, error);
    if (report.outcome)
        return fail(outcomes[report.outcome], "at the root, rank %d: %s", root, report.explanation);
    if (comm->rank != root && !writer_reserve(other, report.length))
        return fail_no_memory("the other group's description");
    other->length = report.length;
    return internal_broadcast(comm, root, other->bytes, report.length);
}

/* A process that has finalized may have opened a session since. */
static void clear_finalized(const struct group *group)
{
    for (int rank = 0; rank < group->size; rank++) {
        struct process member = group_process(group, rank);
        if (member.job->peers[member.rank])
            peer_set_finalized(member.job->peers[member.rank], false);
    }
}

static int complete(struct comm *draft, struct group *group, const struct draft_ids *ids,
                    const struct writer *other)
{
    struct reader description = reader_of(other->bytes, other->length);
    struct reader remote_ids = get_bytes(&description);
    struct group *remote;
    int error = group_decode(description.next, (int64_t)description.left, &remote);
    if (error)
        return error;
    remote->session = group->session;
    clear_finalized(remote);
    if (remote->size > 0 && remote_ids.left == remote->size * sizeof *ids)
        error = comm_complete(draft, group, ids, remote, (const struct draft_ids *)remote_ids.next);
    else
        error = fail(MPI_ERR_INTERN, "the other group's description makes no sense");
    group_release(remote);
    return error;
}

static int ping_each(struct comm *comm, typeof(send_start) *start)
{
    struct payload nothing = payload_of_bytes(NULL, 0);
    for (int64_t partner = comm->rank % comm->target_count; partner < comm->target_count;
         partner += comm->size) {
        struct peer *peer;
        struct request *request = NULL;
        int error = comm_peer(comm, (int)partner, &peer);
        if (error)
            return error;
        if (!peer->has_finalized)
            error = start(&(struct envelope){comm, LANE_INTERNAL, (int)partner, 0}, &nothing, &request);
        if (!error)
            error = request_finish(request, NULL);
        if (error && !peer->has_finalized)
            return error;
    }
    return MPI_SUCCESS;
}

int ping_partners(struct comm *comm)
{
    int error = ping_each(comm, send_start);
    return error ? error : ping_each(comm, receive_start);
}

static int gather_ids(struct comm *comm, struct comm **draft, struct draft_ids *ids)
{
    struct draft_ids own;
    int error = comm_draft(true, draft, &own);
    if (!error)
        error = comm_share_addresses(comm);
    return error ? error : internal_allgather(comm, &own, ids, sizeof own);
}

int join_groups(struct comm *comm, int root, root_exchange *exchange, void *subject, struct comm **result)
{
    *result = NULL;
    int error = comm_require_intra(comm);
    if (!error)
        error = check_rank(root, MPI_ERR_ROOT, "root", comm);
    if (error)
        return error;
    struct draft_ids *ids = malloc(comm->size * sizeof *ids);
    if (!ids)
        return fail_no_memory("the ids of a communicator");
    jobs_forget_unused();
    struct writer other = {0};
    error = gather_ids(comm, result, ids);
    if (!error) {
        error =
            comm->rank == root ? exchange_at_root(comm->group, ids, exchange, subject, &other) : MPI_SUCCESS;
        error = broadcast_report(comm, root, error, &other);
    }
    if (!error)
        error = complete(*result, comm->group, ids, &other);
    if (!error)
        error = ping_partners(*result);
    if (!error)
        comm_inherit(*result, comm);
    free(other.bytes);
    free(ids);
    if (comm_deliver(result, error))
        jobs_forget_unused();
    return error;
}
