/* Episodes in which each rank has one partner, or one on either side. */
#pragma once

#include "team.h"

enum { RALLY_BYTES = 2 * KIB, MOST_PARTITIONS = 8 };

static void volley(const struct team *team, int partner, bool sends, int bytes, uint64_t key)
{
    unsigned char content[RALLY_BYTES + 1], received[RALLY_BYTES + 1];
    write_content(content, bytes, key);
    dawdle();
    if (sends) {
        MPI_Send(content, bytes, MPI_BYTE, partner, 0, team->comm);
        return;
    }
    MPI_Status status;
    content[bytes] = received[bytes] = UNTOUCHED;
    MPI_Recv(received, RALLY_BYTES, MPI_BYTE, partner, 0, team->comm, &status);
    check_status(&status, partner, 0, (struct payload){&plain_bytes, bytes, key});
    check_bytes(received, content, bytes + 1, "a rally");
}

/* Short blocking messages with little between them, which keeps rings hot and makes them wrap and fill. */
static void play_rally(struct team *team)
{
    int partner = (any_rank(team) + team->size - team->rank) % team->size;
    int scale = one_in(2) ? 64 : RALLY_BYTES, burst = one_in(2) ? 1 : between(2, 600);
    bool sends = team->rank < partner;
    for (int left = between(1, burst == 1 ? 300 : 2000); left > 0 && partner != team->rank; left--) {
        int bytes = random_bytes(scale);
        volley(team, partner, sends, bytes, random_next(&state));
        sends ^= one_in(burst);
    }
}

/* Every rank sends to the one at some distance ahead. */
struct circle {
    int target;
    int source;
    int tag;
    struct payload outgoing;
    struct payload incoming;
};

static struct circle random_circle(struct team *team, int scale)
{
    int distance = any_rank(team);
    struct circle circle = {.target = (team->rank + distance) % team->size,
                            .source = (team->rank + team->size - distance) % team->size,
                            .tag = ++team->last_tag};
    circle.outgoing = circle.incoming = random_payload(team, scale);
    circle.outgoing.key = key_for(circle.outgoing.key, team->rank);
    circle.incoming.key = key_for(circle.incoming.key, circle.source);
    return circle;
}

static void shift(const struct team *team, struct circle circle)
{
    struct buffer sent = buffer_holding(circle.outgoing), received = buffer_awaiting(circle.incoming);
    int target = circle.target, tag = circle.tag, source = private_random(2) ? circle.source : MPI_ANY_SOURCE;
    bool replaces = private_random(2), blocks = private_random(2);
    MPI_Request request;
    MPI_Status status;
    dawdle();
    if (replaces) {
        buffer_expect(&received, 0, circle.outgoing);
        buffer_load(&received);
        buffer_expect(&received, 0, circle.incoming);
    }
    if (replaces && blocks)
        MPI_Sendrecv_replace(WHOLE(received), target, tag, source, tag, team->comm, &status);
    else if (replaces)
        MPI_Isendrecv_replace(WHOLE(received), target, tag, source, tag, team->comm, &request);
    else if (blocks)
        MPI_Sendrecv(WHOLE(sent), target, tag, WHOLE(received), source, tag, team->comm, &status);
    else
        MPI_Isendrecv(WHOLE(sent), target, tag, WHOLE(received), source, tag, team->comm, &request);
    if (!blocks)
        MPI_Wait(&request, &status);
    check_status(&status, circle.source, tag, circle.incoming);
    buffer_close(&sent, "the send of a shift");
    buffer_close(&received, "the receive of a shift");
}

/* Meanwhile a receive that nothing matches is in the queue, until it is cancelled. */
static void play_shifts(struct team *team)
{
    MPI_Request idle = MPI_REQUEST_NULL;
    int idle_tag = ++team->last_tag, scale = random_scale();
    if (private_random(2))
        MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, idle_tag, team->comm, &idle);
    for (int left = random_repeats(scale * 2, 40); left > 0; left--)
        shift(team, random_circle(team, scale));
    if (idle == MPI_REQUEST_NULL)
        return;
    MPI_Status status;
    int is_cancelled;
    MPI_Cancel(&idle);
    MPI_Wait(&idle, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    CHECK(is_cancelled);
}

static struct payload part_of(struct payload payload, int number)
{
    return (struct payload){payload.model, payload.count, key_for(payload.key, number)};
}

static void play_partitions(struct team *team)
{
    int parts = between(1, MOST_PARTITIONS);
    struct circle circle = random_circle(team, random_scale() / 4);
    const struct model *model = circle.outgoing.model;
    int count = circle.outgoing.count;
    struct buffer sent = buffer_open(model, parts * count), received = buffer_open(model, parts * count);
    MPI_Request requests[2];
    MPI_Psend_init(sent.start, parts, count, model->type, circle.target, circle.tag, team->comm,
                   MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(received.start, parts, count, model->type, circle.source, circle.tag, team->comm,
                   MPI_INFO_NULL, &requests[1]);
    for (int use = between(1, 3); use > 0; use--) {
        for (int part = 0; part < parts; part++) {
            buffer_expect(&sent, part * count, part_of(circle.outgoing, use * parts + part));
            buffer_expect(&received, part * count, part_of(circle.incoming, use * parts + part));
        }
        buffer_load(&sent);
        MPI_Startall(2, requests);
        for (int first = private_random(parts), part = first; part < first + parts; part++) {
            dawdle();
            MPI_Pready(part % parts, requests[0]);
        }
        for (int part = private_random(parts), has_arrived = private_random(2); !has_arrived;)
            MPI_Parrived(requests[1], part, &has_arrived);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        check_bytes(received.memory, received.expected, received.span, "a partitioned receive");
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    buffer_close(&sent, "a partitioned send");
    buffer_close(&received, "a partitioned receive");
}
