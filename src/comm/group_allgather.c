/* Each member makes a temporary communicator over the group, and invites those who will send to it: a packet
 * tells them its id. An invitation names its meeting by the key and a hash of the group, of 64 bits each.
 * Meetings with the same of both follow one another, and their invitations stay in order.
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

/* The body of a PACKET_MEETING. */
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

/* This process's part in a meeting. Its task looks out for reasons to give up. */
struct attendance {
    struct link link;
    struct task task;
    const struct meeting *meeting;
    struct comm *comm;
    struct invitation own;
    int destination; /* of the current round */
    int known_losses;
    int error;
};

static struct list invitations;
static struct list attendances;

static bool is_same_meeting(const struct invitation *one, const struct invitation *other)
{
    return one->key == other->key && one->group_hash == other->group_hash;
}

static struct received_invitation *find_invitation(const struct invitation *like, int rank)
{
    for (struct link *link = invitations.first; link; link = link->next) {
        struct received_invitation *received = CONTAINER_OF(link, struct received_invitation, link);
        if (is_same_meeting(&received->invitation, like) && received->invitation.rank == rank)
            return received;
    }
    return NULL;
}

static void forget_invitation(struct received_invitation *received)
{
    list_remove(&invitations, &received->link);
    free(received);
}

static void give_up(struct attendance *attendance, int error)
{
    attendance->error = first_error(attendance->error, error);
    comm_close_lanes(attendance->comm, ALL_LANES);
}

static void take_withdrawal(const struct invitation *withdrawal)
{
    struct received_invitation *received = find_invitation(withdrawal, withdrawal->rank);
    if (received)
        forget_invitation(received);
    for (struct link *link = attendances.first; link; link = link->next) {
        struct attendance *attendance = CONTAINER_OF(link, struct attendance, link);
        if (is_same_meeting(&attendance->own, withdrawal))
            give_up(attendance, withdrawal->error);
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

void meeting_prepare(void)
{
    packet_set_handler(PACKET_MEETING, take_packet);
}

int meeting_check_revocation(const struct meeting *meeting)
{
    int error = meeting->parent ? comm_check_lane(meeting->parent, LANE_USER) : MPI_SUCCESS;
    return error || !meeting->bridge ? error : comm_check_lane(meeting->bridge, LANE_USER);
}

/* The death of any member ends the meeting, since others may have stayed away because of it. */
static int find_trouble(struct attendance *attendance)
{
    int error = meeting_check_revocation(attendance->meeting);
    if (error || attendance->known_losses == lost_peer_count)
        return error;
    attendance->known_losses = lost_peer_count;
    return comm_check_losses(attendance->comm, MPI_ANY_SOURCE);
}

static bool look_out(struct task *task)
{
    struct attendance *attendance = CONTAINER_OF(task, struct attendance, task);
    int error = attendance->error ? MPI_SUCCESS : find_trouble(attendance);
    if (error)
        give_up(attendance, error);
    return error;
}

static int rank_at(const struct comm *comm, int64_t distance)
{
    return (int)((comm->rank + distance + comm->size) % comm->size);
}

/* Sends the own invitation to this member's sources, or with a direction of -1, to its destinations. */
static int tell_partners(const struct attendance *attendance, int direction)
{
    int first = MPI_SUCCESS;
    for (int64_t distance = 1; distance < attendance->comm->size; distance *= 2) {
        struct peer *peer;
        int error = comm_peer(attendance->comm, rank_at(attendance->comm, direction * distance), &peer);
        if (!error)
            error = packet_send(peer, &(struct header){.kind = PACKET_MEETING}, &attendance->own,
                                sizeof attendance->own);
        first = first_error(first, error);
    }
    return first;
}

static bool is_invited(const struct wait *wait)
{
    const struct attendance *attendance = wait->subject;
    const struct peer *peer = attendance->comm->targets->peers[attendance->destination];
    return attendance->error || peer->has_finalized ||
           find_invitation(&attendance->own, attendance->destination);
}

/* Afterwards the temporary communicator can send to that rank, and to no other. */
static int await_invitation(struct attendance *attendance, const struct envelope *to)
{
    struct peer *peer;
    int error = comm_peer(to->comm, to->rank, &peer);
    if (error)
        return error;
    attendance->destination = to->rank;
    engine_wait(&(struct wait){.is_over = is_invited,
                               .subject = attendance,
                               .comm = to->comm,
                               .envelope = to,
                               .purpose = "for a member of the new communicator"});
    struct received_invitation *received = find_invitation(&attendance->own, to->rank);
    if (attendance->error || !received)
        return attendance->error ? attendance->error : comm_check_losses(to->comm, to->rank);
    to->comm->common_id = received->invitation.id;
    forget_invitation(received);
    return MPI_SUCCESS;
}

static int run_round(struct attendance *attendance, int64_t distance, char *blocks, int64_t bytes)
{
    struct comm *comm = attendance->comm;
    int64_t length = minimum(distance, comm->size - distance) * bytes;
    struct envelope from = {comm, LANE_SERVICE, rank_at(comm, distance), 0};
    struct envelope to = {comm, LANE_SERVICE, rank_at(comm, -distance), 0};
    struct payload incoming = payload_of_bytes(blocks + distance * bytes, length);
    struct payload outgoing = payload_of_bytes(blocks, length);
    struct request *receive;
    struct request *send;
    int error = receive_start(&from, &incoming, &receive);
    if (error)
        return error;
    error = await_invitation(attendance, &to);
    if (!error)
        error = send_start(&to, &outgoing, &send);
    if (!error)
        error = request_finish(send, NULL);
    if (error)
        message_cancel(receive);
    return first_error(error, request_finish(receive, NULL));
}

/* Tells the partners, and explains the error anew, since closing the temporary communicator named that. */
static int withdraw(struct attendance *attendance, int error)
{
    attendance->own.error = first_error(attendance->error, error);
    tell_partners(attendance, 1);
    tell_partners(attendance, -1);
    if (!attendance->error)
        return error;
    attendance->known_losses = 0;
    error = find_trouble(attendance);
    return error ? error : fail(attendance->error, "another member of the new communicator has given it up");
}

static int attend(const struct meeting *meeting, struct comm *comm, char *blocks, int64_t bytes)
{
    struct attendance attendance = {
        .task.step = look_out,
        .meeting = meeting,
        .comm = comm,
        .own = {meeting->key, group_hash(meeting->group), comm_own_id(comm), comm->rank, MPI_SUCCESS}};
    list_append(&attendances, &attendance.link);
    task_start(&attendance.task);
    int error = find_trouble(&attendance);
    if (!error)
        error = tell_partners(&attendance, 1);
    for (int64_t distance = 1; distance < comm->size && !error; distance *= 2)
        error = run_round(&attendance, distance, blocks, bytes);
    task_stop(&attendance.task);
    list_remove(&attendances, &attendance.link);
    return error ? withdraw(&attendance, error) : MPI_SUCCESS;
}

int meeting_gather(const struct meeting *meeting, const void *own, void *all, int64_t bytes)
{
    struct group *group = meeting->group;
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
        error = attend(meeting, comm, blocks, bytes);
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
