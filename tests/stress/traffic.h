/* Episodes of many messages between any ranks. */
#pragma once

#include "transfers.h"

static struct message *random_messages(const struct team *team, int count, int scale, enum mode last_mode)
{
    struct message *messages = test_allocate(count * sizeof *messages);
    int favorite = one_in(3) ? any_rank(team) : -1;
    for (struct message *message = messages; message < messages + count; message++) {
        message->source = any_rank(team);
        message->target = favorite >= 0 ? favorite : any_rank(team);
        message->tag = between(0, COMMON_TAGS - 1);
        message->mode = one_in(2) ? STANDARD : (enum mode)between(STANDARD, last_mode);
        message->payload = random_payload(team, scale);
    }
    return messages;
}

/* Only a tag that is used once makes it safe to take a message from any source. */
static void receive_in_turn(struct transfers *all, struct message message)
{
    int source = message.tag > COMMON_TAGS && private_random(2) ? MPI_ANY_SOURCE : message.source;
    int tag = source != MPI_ANY_SOURCE && private_random(3) == 0 ? MPI_ANY_TAG : message.tag;
    bool may_block = message.mode != READY && message.source != message.target;
    if (may_block && private_random(4) == 0) {
        MPI_Status status;
        MPI_Message matched = probe(all->team, source, tag, &status);
        receive_probed(all, message, matched, &status);
    } else {
        begin_receive(all, message, source, tag, any_form(may_block));
    }
}

/* A ready send may begin only once its receive is posted. */
static void clear_to_send(const struct team *team, struct message message)
{
    if (message.mode != READY || message.source == message.target)
        return;
    if (team->rank == message.target)
        MPI_Send(NULL, 0, MPI_BYTE, message.source, COMMON_TAGS, team->comm);
    if (team->rank == message.source)
        MPI_Recv(NULL, 0, MPI_BYTE, message.target, COMMON_TAGS, team->comm, MPI_STATUS_IGNORE);
}

/* All ranks go through one list in order. A call thus waits only for earlier messages, and any may block. */
static void play_procession(struct team *team)
{
    int scale = random_scale(), count = random_repeats(scale, 200);
    struct message *messages = random_messages(team, count, scale, READY);
    struct transfers all = transfers_open(team, messages, count);
    for (struct message *message = messages; message < messages + count; message++) {
        if (one_in(3))
            message->tag = ++team->last_tag;
        if (message->target == team->rank)
            receive_in_turn(&all, *message);
        clear_to_send(team, *message);
        if (message->source == team->rank)
            begin_send(&all, *message, any_form(true));
        if (all.pending > 0 && private_random(6) == 0)
            complete_some(&all);
    }
    transfers_close(&all);
    free(messages);
}

/* The messages that a rank has yet to receive, each sender's in the order of sending. */
struct due {
    struct message *messages;
    int count;
};

static bool matches(const struct message *message, int source, int tag)
{
    return (source == MPI_ANY_SOURCE || source == message->source) &&
           (tag == MPI_ANY_TAG || tag == message->tag);
}

/* Messages do not overtake, so a receive must have got its sender's first one that fits. */
static struct message take_first(struct due *due, int source, int tag)
{
    int index = 0;
    while (index < due->count && !matches(&due->messages[index], source, tag))
        index++;
    CHECK(index < due->count);
    struct message message = due->messages[index];
    due->count--;
    memmove(&due->messages[index], &due->messages[index + 1], (due->count - index) * sizeof message);
    return message;
}

/* Posts a few receives with room for whatever may match, and learns afterwards what did. */
static void receive_blindly(const struct team *team, struct due *due, int source, int tag)
{
    enum { MOST = 4 };
    int count = 0, room = 0;
    for (const struct message *message = due->messages; message < due->messages + due->count; message++) {
        if (matches(message, source, tag)) {
            count++;
            room = bytes_of(message->payload) > room ? bytes_of(message->payload) : room;
        }
    }
    count = 1 + private_random(count < MOST ? count : MOST);
    struct buffer buffers[MOST];
    MPI_Request requests[MOST];
    MPI_Status statuses[MOST];
    for (int i = 0; i < count; i++)
        buffers[i] = buffer_open(&packed_bytes, room);
    for (int i = 0; i < count - 1; i++)
        MPI_Irecv(WHOLE(buffers[i]), source, tag, team->comm, &requests[i]);
    MPI_Recv(WHOLE(buffers[count - 1]), source, tag, team->comm, &statuses[count - 1]);
    MPI_Waitall(count - 1, requests, statuses);
    for (int i = 0; i < count; i++) {
        struct message message = take_first(due, statuses[i].MPI_SOURCE, tag);
        CHECK(matches(&message, source, tag));
        check_status(&statuses[i], message.source, message.tag, as_packed(message.payload));
        buffer_expect(&buffers[i], 0, message.payload);
        buffer_close(&buffers[i], "a receive with room to spare");
    }
}

static void receive_any_due(struct transfers *all, struct due *due)
{
    struct message wanted = due->messages[private_random(due->count)];
    int source = private_random(2) ? MPI_ANY_SOURCE : wanted.source;
    int tag = private_random(3) == 0 ? MPI_ANY_TAG : wanted.tag;
    if (source != MPI_ANY_SOURCE && private_random(2)) {
        begin_receive(all, take_first(due, source, tag), source, tag, any_form(true));
    } else if (private_random(2)) {
        receive_blindly(all->team, due, source, tag);
    } else {
        MPI_Status status;
        MPI_Message matched = probe(all->team, source, tag, &status);
        struct message message = take_first(due, status.MPI_SOURCE, tag);
        CHECK(matches(&message, source, tag));
        receive_probed(all, message, matched, &status);
    }
}

/* All is sent at once and received in any order, so queues grow long and wildcards have a real choice. */
static void play_flood(struct team *team)
{
    int scale = random_scale(), count = random_repeats(scale, one_in(4) ? 1500 : 100);
    bool has_many_tags = one_in(2);
    struct due due = {random_messages(team, count, scale, BUFFERED), 0};
    struct transfers all = transfers_open(team, due.messages, count);
    for (int i = 0; i < count; i++) {
        struct message message = due.messages[i];
        if (has_many_tags)
            message.tag = ++team->last_tag;
        if (message.source == team->rank)
            begin_send(&all, message, any_form(message.mode == BUFFERED));
        if (message.target == team->rank)
            due.messages[due.count++] = message;
    }
    while (due.count > 0)
        receive_any_due(&all, &due);
    transfers_close(&all);
    free(due.messages);
    /* The wildcards must not meet the next episode's messages. */
    MPI_Barrier(team->comm);
}
