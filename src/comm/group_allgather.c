/* Each member makes a temporary communicator over the group, and sends its id in an invitation to the members
 * that will send to it. The key and a hash of the group, of 64 bits each, identify the call. Calls that agree
 * in both do not overlap, and their invitations stay in order.
 *
 * The algorithm is Bruck's: each member keeps the blocks from its own rank on, and doubles them every round.
 */
#include "comm/group_allgather.h"

#include <stdlib.h>

#include "base/assert.h"
#include "comm/construct.h"
#include "engine/message.h"
#include "engine/peer.h"
#include "engine/revocation.h"
#include "engine/wait.h"
#include "object/group_operations.h"

/* The body of a PACKET_GROUP_CALL. */
struct invitation {
    uint64_t key;
    uint64_t group_hash;
    struct comm_id id;
    int32_t rank;  /* of its sender */
    int32_t error; /* if not zero, the sender has given up, and takes back its invitation */
};

struct received_invitation {
    struct link link;
    struct invitation invitation;
};

/* This process's state in one call. Its task watches for deaths and revocations. */
struct exchange {
    struct link link;
    struct task task;
    const struct group_call *call;
    struct comm *comm;
    struct invitation own;
    int destination; /* of the current round */
    int known_losses;
    int error;
};

static struct list invitations;
static struct list exchanges;

static bool is_same_call(const struct invitation *one, const struct invitation *other)
{
    return one->key == other->key && one->group_hash == other->group_hash;
}

static struct received_invitation *find_invitation(const struct invitation *like, int rank)
{
    for (struct link *link = invitations.first; link; link = link->next) {
        struct received_invitation *received = CONTAINER_OF(link, struct received_invitation, link);
        if (is_same_call(&received->invitation, like) && received->invitation.rank == rank)
            return received;
    }
    return NULL;
}

static void remove_invitation(struct received_invitation *received)
{
    list_remove(&invitations, &received->link);
    free(received);
}

static void give_up(struct exchange *exchange, int error)
{
    exchange->error = first_error(exchange->error, error);
    comm_close_lanes(exchange->comm, ALL_LANES);
}

static void handle_withdrawal(const struct invitation *withdrawal)
{
    struct received_invitation *received = find_invitation(withdrawal, withdrawal->rank);
    if (received)
        remove_invitation(received);
    for (struct link *link = exchanges.first; link; link = link->next) {
        struct exchange *exchange = CONTAINER_OF(link, struct exchange, link);
        if (is_same_call(&exchange->own, withdrawal))
            give_up(exchange, withdrawal->error);
    }
}

static void handle_packet(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    (void)peer;
    (void)header;
    const struct invitation *invitation = body;
    if (length != sizeof *invitation)
        return;
    if (invitation->error) {
        handle_withdrawal(invitation);
        return;
    }
    struct received_invitation *received = malloc(sizeof *received);
    if (!received)
        error_fatal("out of memory for a communicator that another process has begun to make");
    received->invitation = *invitation;
    list_append(&invitations, &received->link);
}

void group_call_prepare(void)
{
    engine_callbacks.packet_handlers[PACKET_GROUP_CALL] = handle_packet;
}

int group_call_check_revocation(const struct group_call *call)
{
    int error = call->parent ? comm_check_lane(call->parent, LANE_USER) : MPI_SUCCESS;
    return error || !call->bridge ? error : comm_check_lane(call->bridge, LANE_USER);
}

/* The death of any member fails the call, since others may never make it for that reason. */
static int check_failures(struct exchange *exchange)
{
    int error = group_call_check_revocation(exchange->call);
    if (error || exchange->known_losses == lost_peer_count)
        return error;
    exchange->known_losses = lost_peer_count;
    return comm_check_losses(exchange->comm, MPI_ANY_SOURCE);
}

static bool watch_for_failure(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    int error = exchange->error ? MPI_SUCCESS : check_failures(exchange);
    if (error)
        give_up(exchange, error);
    return error;
}

static int rank_at(const struct comm *comm, int64_t distance)
{
    return (int)((comm->rank + distance + comm->size) % comm->size);
}

/* Sends this member's invitation to its sources, or with a direction of -1, to its destinations. */
static int send_invitations(const struct exchange *exchange, int direction)
{
    int first = MPI_SUCCESS;
    for (int64_t distance = 1; distance < exchange->comm->size; distance *= 2) {
        struct peer *peer;
        int error = comm_peer(exchange->comm, rank_at(exchange->comm, direction * distance), &peer);
        if (!error)
            error = packet_send(peer, &(struct header){.kind = PACKET_GROUP_CALL}, &exchange->own,
                                sizeof exchange->own);
        first = first_error(first, error);
    }
    return first;
}

static bool is_invited(const struct wait *wait)
{
    const struct exchange *exchange = wait->subject;
    const struct peer *peer = exchange->comm->targets->peers[exchange->destination];
    return exchange->error || peer->has_finalized || find_invitation(&exchange->own, exchange->destination);
}

/* Afterwards the temporary communicator can send to that rank, and to no other. */
static int await_invitation(struct exchange *exchange, const struct envelope *to)
{
    struct peer *peer;
    int error = comm_peer(to->comm, to->rank, &peer);
    if (error)
        return error;
    exchange->destination = to->rank;
    engine_wait(&(struct wait){.is_over = is_invited,
                               .subject = exchange,
                               .comm = to->comm,
                               .envelope = to,
                               .purpose = "for a member of the new communicator"});
    struct received_invitation *received = find_invitation(&exchange->own, to->rank);
    if (exchange->error || !received)
        return exchange->error ? exchange->error : comm_check_losses(to->comm, to->rank);
    to->comm->common_id = received->invitation.id;
    remove_invitation(received);
    return MPI_SUCCESS;
}

static int run_round(struct exchange *exchange, int64_t distance, char *blocks, int64_t bytes)
{
    struct comm *comm = exchange->comm;
    int64_t length = minimum(distance, comm->size - distance) * bytes;
    struct envelope from = {comm, LANE_INTERNAL, rank_at(comm, distance), 0};
    struct envelope to = {comm, LANE_INTERNAL, rank_at(comm, -distance), 0};
    struct payload incoming = payload_of_bytes(blocks + distance * bytes, length);
    struct payload outgoing = payload_of_bytes(blocks, length);
    struct request *receive;
    struct request *send;
    int error = receive_start(&from, &incoming, &receive);
    if (error)
        return error;
    error = await_invitation(exchange, &to);
    if (!error)
        error = send_start(&to, &outgoing, &send);
    if (!error)
        error = request_finish(send, NULL);
    if (error)
        message_cancel(receive);
    return first_error(error, request_finish(receive, NULL));
}

/* Explains the error again, since the last explanation named the temporary communicator. */
static int withdraw(struct exchange *exchange, int error)
{
    exchange->own.error = first_error(exchange->error, error);
    send_invitations(exchange, 1);
    send_invitations(exchange, -1);
    if (!exchange->error)
        return error;
    exchange->known_losses = 0;
    error = check_failures(exchange);
    return error ? error : fail(exchange->error, "another member of the new communicator has given it up");
}

static int run_exchange(const struct group_call *call, struct comm *comm, char *blocks, int64_t bytes)
{
    struct exchange exchange = {
        .task.step = watch_for_failure,
        .call = call,
        .comm = comm,
        .own = {call->key, group_hash(call->group), comm_own_id(comm), comm->rank, MPI_SUCCESS}};
    list_append(&exchanges, &exchange.link);
    task_start(&exchange.task);
    int error = check_failures(&exchange);
    if (!error)
        error = send_invitations(&exchange, 1);
    for (int64_t distance = 1; distance < comm->size && !error; distance *= 2)
        error = run_round(&exchange, distance, blocks, bytes);
    task_stop(&exchange.task);
    list_remove(&exchanges, &exchange.link);
    return error ? withdraw(&exchange, error) : MPI_SUCCESS;
}

int group_allgather(const struct group_call *call, const void *own, void *all, int64_t bytes)
{
    ASSERT(call->group->rank != MPI_UNDEFINED);
    struct group *group = call->group;
    char *blocks = malloc(group->size * bytes);
    if (!blocks)
        return fail_no_memory("the data of a communicator's members");
    memcpy(blocks, own, bytes);
    struct comm *comm;
    int error = comm_draft(false, &comm, &(struct draft_ids){0});
    if (!error) {
        object_retire(comm);
        error = comm_set_groups(comm, group, group);
    }
    if (!error)
        error = run_exchange(call, comm, blocks, bytes);
    if (!error) {
        int64_t before = group->rank * bytes;
        int64_t after = group->size * bytes - before;
        memcpy((char *)all + before, blocks, after);
        memcpy(all, blocks + after, before);
    }
    comm_discard(&comm);
    free(blocks);
    return error;
}
