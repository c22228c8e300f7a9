/* Each member makes a temporary communicator over the group, and invites those who will send to it: a packet
 * tells them its id. An invitation names its call by the key and a hash of the group, of 64 bits each.
 * Calls with the same of both follow one another, and their invitations stay in order.
 *
 * The algorithm is Bruck's: each member keeps the blocks from its own rank on, and doubles them every round.
 */
#include "comm/group_allgather.h"

#include <stdlib.h>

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

/* This process's part in a call. Its task looks out for reasons to give up. */
struct participation {
    struct link link;
    struct task task;
    const struct group_call *group_call;
    struct comm *comm;
    struct invitation own;
    int destination; /* of the current round */
    int known_losses;
    int error;
};

static struct list invitations;
static struct list participations;

static bool is_same_group_call(const struct invitation *one, const struct invitation *other)
{
    return one->key == other->key && one->group_hash == other->group_hash;
}

static struct received_invitation *find_invitation(const struct invitation *like, int rank)
{
    for (struct link *link = invitations.first; link; link = link->next) {
        struct received_invitation *received = CONTAINER_OF(link, struct received_invitation, link);
        if (is_same_group_call(&received->invitation, like) && received->invitation.rank == rank)
            return received;
    }
    return NULL;
}

static void forget_invitation(struct received_invitation *received)
{
    list_remove(&invitations, &received->link);
    free(received);
}

static void give_up(struct participation *participation, int error)
{
    participation->error = first_error(participation->error, error);
    comm_close_lanes(participation->comm, ALL_LANES);
}

static void take_withdrawal(const struct invitation *withdrawal)
{
    struct received_invitation *received = find_invitation(withdrawal, withdrawal->rank);
    if (received)
        forget_invitation(received);
    for (struct link *link = participations.first; link; link = link->next) {
        struct participation *participation = CONTAINER_OF(link, struct participation, link);
        if (is_same_group_call(&participation->own, withdrawal))
            give_up(participation, withdrawal->error);
    }
}

static void take_packet(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    (void)peer;
    (void)header;
    const struct invitation *invitation = body;
    if (length != sizeof *invitation)
        return;
    if (invitation->error) {
        take_withdrawal(invitation);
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
    engine_callbacks.packet_handlers[PACKET_GROUP_CALL] = take_packet;
}

int group_call_check_revocation(const struct group_call *group_call)
{
    int error = group_call->parent ? comm_check_lane(group_call->parent, LANE_USER) : MPI_SUCCESS;
    return error || !group_call->bridge ? error : comm_check_lane(group_call->bridge, LANE_USER);
}

/* The death of any member ends the call, since others may have stayed away because of it. */
static int find_trouble(struct participation *participation)
{
    int error = group_call_check_revocation(participation->group_call);
    if (error || participation->known_losses == lost_peer_count)
        return error;
    participation->known_losses = lost_peer_count;
    return comm_check_losses(participation->comm, MPI_ANY_SOURCE);
}

static bool look_out(struct task *task)
{
    struct participation *participation = CONTAINER_OF(task, struct participation, task);
    int error = participation->error ? MPI_SUCCESS : find_trouble(participation);
    if (error)
        give_up(participation, error);
    return error;
}

static int rank_at(const struct comm *comm, int64_t distance)
{
    return (int)((comm->rank + distance + comm->size) % comm->size);
}

/* Sends the own invitation to this member's sources, or with a direction of -1, to its destinations. */
static int tell_partners(const struct participation *participation, int direction)
{
    int first = MPI_SUCCESS;
    for (int64_t distance = 1; distance < participation->comm->size; distance *= 2) {
        struct peer *peer;
        int error = comm_peer(participation->comm, rank_at(participation->comm, direction * distance), &peer);
        if (!error)
            error = packet_send(peer, &(struct header){.kind = PACKET_GROUP_CALL}, &participation->own,
                                sizeof participation->own);
        first = first_error(first, error);
    }
    return first;
}

static bool is_invited(const struct wait *wait)
{
    const struct participation *participation = wait->subject;
    const struct peer *peer = participation->comm->targets->peers[participation->destination];
    return participation->error || peer->has_finalized ||
           find_invitation(&participation->own, participation->destination);
}

/* Afterwards the temporary communicator can send to that rank, and to no other. */
static int await_invitation(struct participation *participation, const struct envelope *to)
{
    struct peer *peer;
    int error = comm_peer(to->comm, to->rank, &peer);
    if (error)
        return error;
    participation->destination = to->rank;
    engine_wait(&(struct wait){.is_over = is_invited,
                               .subject = participation,
                               .comm = to->comm,
                               .envelope = to,
                               .purpose = "for a member of the new communicator"});
    struct received_invitation *received = find_invitation(&participation->own, to->rank);
    if (participation->error || !received)
        return participation->error ? participation->error : comm_check_losses(to->comm, to->rank);
    to->comm->common_id = received->invitation.id;
    forget_invitation(received);
    return MPI_SUCCESS;
}

static int run_round(struct participation *participation, int64_t distance, char *blocks, int64_t bytes)
{
    struct comm *comm = participation->comm;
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
    error = await_invitation(participation, &to);
    if (!error)
        error = send_start(&to, &outgoing, &send);
    if (!error)
        error = request_finish(send, NULL);
    if (error)
        message_cancel(receive);
    return first_error(error, request_finish(receive, NULL));
}

/* Tells the partners, and explains the error anew, since closing the temporary communicator named that. */
static int withdraw(struct participation *participation, int error)
{
    participation->own.error = first_error(participation->error, error);
    tell_partners(participation, 1);
    tell_partners(participation, -1);
    if (!participation->error)
        return error;
    participation->known_losses = 0;
    error = find_trouble(participation);
    return error ? error
                 : fail(participation->error, "another member of the new communicator has given it up");
}

static int attend(const struct group_call *group_call, struct comm *comm, char *blocks, int64_t bytes)
{
    struct participation participation = {
        .task.step = look_out,
        .group_call = group_call,
        .comm = comm,
        .own = {group_call->key, group_hash(group_call->group), comm_own_id(comm), comm->rank, MPI_SUCCESS}};
    list_append(&participations, &participation.link);
    task_start(&participation.task);
    int error = find_trouble(&participation);
    if (!error)
        error = tell_partners(&participation, 1);
    for (int64_t distance = 1; distance < comm->size && !error; distance *= 2)
        error = run_round(&participation, distance, blocks, bytes);
    task_stop(&participation.task);
    list_remove(&participations, &participation.link);
    return error ? withdraw(&participation, error) : MPI_SUCCESS;
}

int group_allgather(const struct group_call *group_call, const void *own, void *all, int64_t bytes)
{
    struct group *group = group_call->group;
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
        error = attend(group_call, comm, blocks, bytes);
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
