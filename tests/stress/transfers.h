/* Every way to begin a send or a receive, and every way to complete them. */
#pragma once

#include "../coll/forms.h"
#include "team.h"

enum mode { STANDARD, SYNCHRONOUS, BUFFERED, READY };

struct message {
    int source;
    int target;
    int tag;
    enum mode mode;
    struct payload payload;
};

struct transfer {
    struct message message;
    struct buffer buffer;
    bool is_receive;
};

/* The transfers that a rank has begun in an episode. A completed one has a null request. */
struct transfers {
    const struct team *team;
    int count;
    int pending;
    struct transfer *list;
    MPI_Request *requests;
    MPI_Status *statuses;
    int *indices;
    void *attached;
};

/* A buffer for buffered sends is either automatic, or as small as the standard allows. */
static struct transfers transfers_open(const struct team *team, const struct message *messages, int count)
{
    struct transfers all = {.team = team};
    all.list = test_allocate(2 * sizeof *all.list * count);
    all.requests = test_allocate(2 * sizeof(MPI_Request) * count);
    all.statuses = test_allocate(2 * sizeof *all.statuses * count);
    all.indices = test_allocate(2 * sizeof *all.indices * count);
    int room = 0;
    for (int i = 0; i < count; i++)
        if (messages[i].source == team->rank && messages[i].mode == BUFFERED)
            room += bytes_of(messages[i].payload) + MPI_BSEND_OVERHEAD;
    all.attached = private_random(2) ? test_allocate(room) : NULL;
    MPI_Comm_attach_buffer(team->comm, all.attached ? all.attached : MPI_BUFFER_AUTOMATIC, room);
    return all;
}

static void conclude(struct transfers *all, int index, const MPI_Status *status)
{
    struct transfer *transfer = &all->list[index];
    if (transfer->is_receive)
        check_status(status, transfer->message.source, transfer->message.tag, transfer->message.payload);
    buffer_close(&transfer->buffer, transfer->is_receive ? "a receive" : "a send");
    if (all->requests[index] != MPI_REQUEST_NULL)
        MPI_Request_free(&all->requests[index]);
    all->pending--;
}

static void complete_some(struct transfers *all)
{
    int done = 1;
    dawdle();
    switch (private_random(4)) {
    case 0:
        MPI_Waitany(all->count, all->requests, all->indices, all->statuses);
        break;
    case 1:
        MPI_Testany(all->count, all->requests, all->indices, &done, all->statuses);
        break;
    case 2:
        MPI_Waitsome(all->count, all->requests, &done, all->indices, all->statuses);
        break;
    default:
        MPI_Testsome(all->count, all->requests, &done, all->indices, all->statuses);
    }
    for (int i = 0; i < done; i++)
        conclude(all, all->indices[i], &all->statuses[i]);
}

static void complete_all(struct transfers *all)
{
    int count = 0, done = private_random(2);
    for (int i = 0; i < all->count; i++)
        if (all->requests[i] != MPI_REQUEST_NULL)
            all->indices[count++] = i;
    if (done)
        MPI_Waitall(all->count, all->requests, all->statuses);
    while (!done)
        MPI_Testall(all->count, all->requests, &done, all->statuses);
    for (int i = 0; i < count; i++)
        conclude(all, all->indices[i], &all->statuses[all->indices[i]]);
}

static void transfers_close(struct transfers *all)
{
    while (all->pending > 0 && private_random(8) != 0)
        complete_some(all);
    complete_all(all);
    CHECK_EQUAL(all->pending, 0);
    void *detached;
    int room;
    MPI_Comm_detach_buffer(all->team->comm, &detached, &room);
    free(all->attached);
    free(all->list);
    free(all->requests);
    free(all->statuses);
    free(all->indices);
}

static int add_transfer(struct transfers *all, struct message message, bool is_receive)
{
    message.payload = in_any_view(message.payload);
    struct buffer buffer = (is_receive ? buffer_awaiting : buffer_holding)(message.payload);
    all->list[all->count] = (struct transfer){message, buffer, is_receive};
    all->requests[all->count] = MPI_REQUEST_NULL;
    all->pending++;
    dawdle();
    return all->count++;
}

static enum form any_form(bool may_block)
{
    return may_block && private_random(2) ? BLOCKING : private_random(4) ? NONBLOCKING : PERSISTENT;
}

static void begin_send(struct transfers *all, struct message message, enum form form)
{
    typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
    typedef int requested_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
    blocking_send *const blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    requested_send *const nonblocking[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    requested_send *const persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    int index = add_transfer(all, message, false);
    struct buffer buffer = all->list[index].buffer;
    if (form == BLOCKING) {
        blocking[message.mode](WHOLE(buffer), message.target, message.tag, all->team->comm);
        conclude(all, index, NULL);
        return;
    }
    requested_send *send = (form == PERSISTENT ? persistent : nonblocking)[message.mode];
    send(WHOLE(buffer), message.target, message.tag, all->team->comm, &all->requests[index]);
    if (form == PERSISTENT)
        MPI_Start(&all->requests[index]);
}

/* The source and the tag may be wildcards, but must be able to match this message alone. */
static void begin_receive(struct transfers *all, struct message message, int source, int tag, enum form form)
{
    int index = add_transfer(all, message, true);
    struct buffer buffer = all->list[index].buffer;
    if (form == BLOCKING) {
        MPI_Status status;
        MPI_Recv(WHOLE(buffer), source, tag, all->team->comm, &status);
        conclude(all, index, &status);
    } else if (form == NONBLOCKING) {
        MPI_Irecv(WHOLE(buffer), source, tag, all->team->comm, &all->requests[index]);
    } else {
        MPI_Recv_init(WHOLE(buffer), source, tag, all->team->comm, &all->requests[index]);
        MPI_Start(&all->requests[index]);
    }
}

/* Waits for a message in one of four ways, and returns its handle if the way has one. */
static MPI_Message probe(const struct team *team, int source, int tag, MPI_Status *status)
{
    MPI_Message matched = MPI_MESSAGE_NULL;
    int manner = private_random(4);
    if (manner == 0)
        MPI_Probe(source, tag, team->comm, status);
    if (manner == 1)
        MPI_Mprobe(source, tag, team->comm, &matched, status);
    for (int found = false; manner == 2 && !found;)
        MPI_Iprobe(source, tag, team->comm, &found, status);
    for (int found = false; manner == 3 && !found;)
        MPI_Improbe(source, tag, team->comm, &found, &matched, status);
    return matched;
}

static void receive_probed(struct transfers *all, struct message message, MPI_Message matched,
                           const MPI_Status *probed)
{
    check_status(probed, message.source, message.tag, message.payload);
    if (matched == MPI_MESSAGE_NULL) {
        begin_receive(all, message, message.source, message.tag, any_form(true));
        return;
    }
    int index = add_transfer(all, message, true);
    if (private_random(2)) {
        MPI_Status status;
        MPI_Mrecv(WHOLE(all->list[index].buffer), &matched, &status);
        conclude(all, index, &status);
    } else {
        MPI_Imrecv(WHOLE(all->list[index].buffer), &matched, &all->requests[index]);
    }
}
