/* The ranks that play a program together, on one thread each. */
#pragma once

#include "buffers.h"
#include "delays.h"

enum { MOST_RANKS = 24, MODELS = 3, COMMON_TAGS = 4 };

struct team {
    MPI_Comm comm;
    int rank;
    int size;
    int depth;    /* how many teams this one lies within */
    int last_tag; /* above COMMON_TAGS, each tag is used once */
    struct model models[MODELS];
};

/* Plays some random episodes on an intracommunicator. Its ranks must agree on `state` and the depth. */
static void play(MPI_Comm comm, int depth);

static int any_rank(const struct team *team)
{
    return between(0, team->size - 1);
}

static const struct model *any_model(const struct team *team)
{
    return one_in(2) ? &plain_bytes : &ANY_OF(team->models);
}

static struct payload random_payload(const struct team *team, int scale)
{
    return random_payload_of(any_model(team), scale);
}

/* Either end of a message may see it as packed bytes. */
static struct payload in_any_view(struct payload payload)
{
    return private_random(4) == 0 ? as_packed(payload) : payload;
}

static void check_status(const MPI_Status *status, int source, int tag, struct payload payload)
{
    int count;
    MPI_Get_count(status, payload.model->type, &count);
    CHECK_EQUAL(status->MPI_SOURCE, source);
    CHECK_EQUAL(status->MPI_TAG, tag);
    CHECK_EQUAL(count, payload.count);
}
