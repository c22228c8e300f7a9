/* Collectives that move data. */
#pragma once

#include "traffic.h"

/* Runs a collective in a random form. A nonblocking one may stay under way during other traffic. */
#define COLLECTIVE(team, Name, name, ...)                                                                    \
    do {                                                                                                     \
        enum form form = one_in(2) ? BLOCKING : (enum form)between(BLOCKING, PERSISTENT);                    \
        dawdle();                                                                                            \
        START_FORM(form, Name, name, __VA_ARGS__);                                                           \
        if (form == NONBLOCKING && one_in(30))                                                               \
            play_procession(team);                                                                           \
        finish_form(form, MPI_SUCCESS);                                                                      \
    } while (0)

/* A buffer with a block for each rank. */
struct blocks {
    struct buffer buffer;
    int counts[MOST_RANKS];
    int places[MOST_RANKS];
};

#define EVEN(blocks) (blocks).buffer.start, (blocks).counts[0], (blocks).buffer.model->type
#define VARIED(blocks) (blocks).buffer.start, (blocks).counts, (blocks).places, (blocks).buffer.model->type

/* Payloads of one type, and of one length unless they vary. */
static void random_payloads(struct payload *payloads, int count, const struct model *model, int scale,
                            bool vary)
{
    for (int i = 0; i < count; i++) {
        payloads[i] = random_payload_of(model, scale);
        payloads[i].count = payloads[vary ? i : 0].count;
    }
}

/* Blocks that vary lie in any rotation, with gaps. They expect nothing yet. */
static struct blocks blocks_open(const struct team *team, const struct payload *payloads, bool vary)
{
    struct blocks blocks;
    int end = 0;
    for (int first = vary ? private_random(team->size) : 0, i = first; i < first + team->size; i++) {
        int rank = i % team->size;
        blocks.counts[rank] = payloads[rank].count;
        blocks.places[rank] = end + (vary ? private_random(2) : 0);
        end = blocks.places[rank] + blocks.counts[rank];
    }
    blocks.buffer = buffer_open(payloads[0].model, end);
    return blocks;
}

static void blocks_expect(const struct team *team, struct blocks *blocks, const struct payload *payloads)
{
    for (int rank = 0; rank < team->size; rank++)
        buffer_expect(&blocks->buffer, blocks->places[rank], payloads[rank]);
}

static void barrier(struct team *team, int scale)
{
    (void)scale;
    COLLECTIVE(team, Barrier, barrier, team->comm);
}

static void broadcast(struct team *team, int scale)
{
    int root = any_rank(team);
    struct payload payload = in_any_view(random_payload(team, scale));
    struct buffer buffer = (team->rank == root ? buffer_holding : buffer_awaiting)(payload);
    COLLECTIVE(team, Bcast, bcast, WHOLE(buffer), root, team->comm);
    buffer_close(&buffer, "a broadcast");
}

static void gather(struct team *team, int scale)
{
    bool vary = one_in(2), to_all = one_in(2), in_place = one_in(3);
    int root = any_rank(team);
    struct payload payloads[MOST_RANKS];
    random_payloads(payloads, team->size, any_model(team), scale / team->size, vary);
    struct buffer own = buffer_holding(in_any_view(payloads[team->rank]));
    struct blocks all = blocks_open(team, payloads, vary);
    struct buffer sent = own;
    if ((to_all || team->rank == root) && in_place) {
        buffer_expect(&all.buffer, all.places[team->rank], payloads[team->rank]);
        buffer_load(&all.buffer);
        sent.start = MPI_IN_PLACE;
    }
    if (to_all || team->rank == root)
        blocks_expect(team, &all, payloads);
    if (to_all && vary)
        COLLECTIVE(team, Allgatherv, allgatherv, WHOLE(sent), VARIED(all), team->comm);
    else if (to_all)
        COLLECTIVE(team, Allgather, allgather, WHOLE(sent), EVEN(all), team->comm);
    else if (vary)
        COLLECTIVE(team, Gatherv, gatherv, WHOLE(sent), VARIED(all), root, team->comm);
    else
        COLLECTIVE(team, Gather, gather, WHOLE(sent), EVEN(all), root, team->comm);
    buffer_close(&own, "the input of a gather");
    buffer_close(&all.buffer, to_all ? "an allgather" : "a gather");
}

static void scatter(struct team *team, int scale)
{
    bool vary = one_in(2);
    int root = any_rank(team);
    struct payload payloads[MOST_RANKS];
    random_payloads(payloads, team->size, any_model(team), scale / team->size, vary);
    struct buffer own = buffer_awaiting(in_any_view(payloads[team->rank]));
    struct blocks all = blocks_open(team, payloads, vary);
    if (team->rank == root) {
        blocks_expect(team, &all, payloads);
        buffer_load(&all.buffer);
    }
    if (vary)
        COLLECTIVE(team, Scatterv, scatterv, VARIED(all), WHOLE(own), root, team->comm);
    else
        COLLECTIVE(team, Scatter, scatter, EVEN(all), WHOLE(own), root, team->comm);
    buffer_close(&all.buffer, "the input of a scatter");
    buffer_close(&own, "a scatter");
}

static void all_to_all(struct team *team, int scale)
{
    bool vary = one_in(2), in_place = !vary && one_in(3);
    struct payload matrix[MOST_RANKS * MOST_RANKS], column[MOST_RANKS];
    random_payloads(matrix, team->size * team->size, any_model(team), scale / team->size, vary);
    const struct payload *row = &matrix[team->rank * team->size];
    for (int rank = 0; rank < team->size; rank++)
        column[rank] = matrix[rank * team->size + team->rank];
    struct blocks sent = blocks_open(team, row, vary), received = blocks_open(team, column, vary);
    struct blocks *input = in_place ? &received : &sent;
    blocks_expect(team, input, row);
    buffer_load(&input->buffer);
    blocks_expect(team, &received, column);
    if (in_place)
        COLLECTIVE(team, Alltoall, alltoall, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, EVEN(received), team->comm);
    else if (vary)
        COLLECTIVE(team, Alltoallv, alltoallv, VARIED(sent), VARIED(received), team->comm);
    else
        COLLECTIVE(team, Alltoall, alltoall, EVEN(sent), EVEN(received), team->comm);
    buffer_close(&sent.buffer, "the input of an all-to-all");
    buffer_close(&received.buffer, "an all-to-all");
}
