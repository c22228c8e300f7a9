/* Connecting to the parents at the start, MPI_Comm_disconnect, and disconnecting at the end. */
#include "boot/boot.h"
#include "coll/algorithms/internal.h"
#include "comm/construct.h"
#include "comm/share_addresses.h"
#include "dynamic/dynamic.h"
#include "dynamic/join_groups.h"
#include "dynamic/other_jobs.h"
#include "engine/peer.h"
#include "engine/wait.h"
#include "object/errhandler.h"
#include "os/clock.h"
#include "stream/operation.h"
#include "wire/name_service.h"

/* Retained, so that its slot cannot become another communicator's unnoticed. */
static struct comm *parent;

static int connect_to_parents(void *subject, const struct writer *own, struct writer *other)
{
    (void)subject;
    return port_connect(boot.parent_text, FOREVER, own, other);
}

static void handle_packet(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    if (header->dynamic.step == DYNAMIC_FINALIZING)
        peer_set_finalized(peer, true);
    else if (header->dynamic.step != DYNAMIC_PROBE)
        port_handle_packet(peer, header, body, length);
}

int dynamic_start(void)
{
    bool has_run_before = comm_callbacks.before_connecting_jobs != NULL;
    if (has_run_before)
        return jobs.first == jobs.last ? MPI_SUCCESS : jobs_watch();
    comm_callbacks.before_connecting_jobs = jobs_watch;
    engine_callbacks.packet_handlers[PACKET_DYNAMIC] = handle_packet;
    if (!boot.parent_text)
        return MPI_SUCCESS;
    int error = join_groups(comm_predefined(COMM_WORLD), 0, connect_to_parents, NULL, &parent);
    if (error)
        return error;
    errhandler_attach(&comm_retain(parent)->owner, errhandler_initial());
    return comm_set_name(parent, "MPI_COMM_PARENT");
}

static void drop_freed_parent(void)
{
    if (parent && !object_find(OBJECT_COMM, object_index(parent))) {
        comm_release(parent);
        parent = NULL;
    }
}

int comm_get_parent(struct comm **comm)
{
    drop_freed_parent();
    *comm = parent;
    return MPI_SUCCESS;
}

/* A receive that the program still holds may never be matched, and keeps the communicator by itself. */
static bool is_pending(const struct request *request)
{
    if (request->state == REQUEST_COMPLETE)
        return false;
    if (request->kind == REQUEST_SEND)
        return !request_peer(request)->has_finalized;
    return request->kind == REQUEST_RECEIVE && (request->flags & REQUEST_ABANDONED);
}

static bool goes_to_another_job(const struct request *request)
{
    return request->kind == REQUEST_SEND && request_peer(request)->process.job != boot.job;
}

static bool is_settled(const struct wait *wait)
{
    const struct request *request = object_find_any(OBJECT_REQUEST, *(uint32_t *)wait->subject);
    return !request || !is_pending(request) ||
           !(wait->comm ? request->comm == wait->comm : goes_to_another_job(request));
}

/* Waits for the operations on a communicator, or with NULL, for the sends to other jobs. */
static void await_pending(const struct comm *comm)
{
    for (uint32_t index = 0; object_next(OBJECT_REQUEST, &index);)
        engine_wait(&(struct wait){
            .is_over = is_settled, .subject = &index, .comm = comm, .purpose = "for pending messages"});
}

/* The communicator goes even if its other members are lost. */
int comm_disconnect(struct comm **comm)
{
    if (object_index(*comm) < COMM_PREDEFINED)
        return fail(MPI_ERR_COMM, "%s cannot be disconnected", comm_name(*comm));
    int error = comm_prepare_free(*comm);
    if (!error)
        error = stream_operations_await(*comm, NULL);
    if (error)
        return error;
    await_pending(*comm);
    error = internal_barrier(comm_is_inter(*comm) ? (*comm)->local : *comm);
    if (comm_is_inter(*comm))
        error = first_error(error, ping_partners(*comm));
    if (error)
        errhandler_blame(&(*comm)->owner);
    comm_discard(comm);
    drop_freed_parent();
    jobs_forget_unused();
    return error;
}

/* Nothing waits for the other jobs to finalize too: a client must be able to end before its server. */
void dynamic_finish(void)
{
    ports_close_all();
    name_service_clear(0);
    if (jobs.first != jobs.last) {
        jobs_announce_finalize();
        await_pending(NULL);
    }
    /* A wait for a dead peer ends only while mpiexec's announcements are read, so it comes first. */
    if (boot.tolerates_faults)
        engine_flush_for_exit();
    jobs_await_children();
}
