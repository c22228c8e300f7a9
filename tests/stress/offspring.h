/* Episodes that play a further program: on a new communicator, in several threads, or with new processes. */
#pragma once

#include "../dynamic/family.h"
#include "team.h"

#include <pthread.h>

enum { MOST_THREADS = 3, MOST_CHILDREN = 2 };

static _Atomic int children_spawned;

/* The ranks of the team that share this one's color, in the order of a random rotation. */
struct party {
    int color;
    int size;
    int members[MOST_RANKS];
    int place;
};

static struct party random_party(const struct team *team)
{
    int colors[MOST_RANKS], last_color = one_in(2) ? 0 : between(1, 2);
    for (int rank = 0; rank < team->size; rank++)
        colors[rank] = between(0, last_color);
    struct party party = {.color = colors[team->rank]};
    for (int first = any_rank(team), i = first; i < first + team->size; i++) {
        int rank = i % team->size;
        if (rank == team->rank)
            party.place = party.size;
        if (colors[rank] == party.color)
            party.members[party.size++] = rank;
    }
    return party;
}

static MPI_Comm make_subset(const struct team *team)
{
    struct party party = random_party(team);
    MPI_Group whole, group;
    MPI_Comm made;
    MPI_Comm_group(team->comm, &whole);
    MPI_Group_incl(whole, party.size, party.members, &group);
    if (one_in(2))
        MPI_Comm_split(team->comm, party.color, party.place, &made);
    else if (one_in(2))
        MPI_Comm_create(team->comm, group, &made);
    else
        MPI_Comm_create_group(team->comm, group, 0, &made);
    MPI_Group_free(&whole);
    MPI_Group_free(&group);
    int members[MOST_RANKS];
    CHECK_EQUAL(size_of(made), party.size);
    MPI_Allgather(&team->rank, 1, MPI_INT, members, 1, MPI_INT, made);
    check_bytes(members, party.members, party.size * (int64_t)sizeof(int), "the members of a communicator");
    return made;
}

static MPI_Comm make_duplicate(const struct team *team)
{
    MPI_Comm made;
    MPI_Request request;
    if (one_in(2)) {
        MPI_Comm_dup(team->comm, &made);
    } else {
        MPI_Comm_idup(team->comm, &made, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    CHECK_EQUAL(rank_in(made), team->rank);
    return made;
}

static MPI_Comm make_ring(const struct team *team)
{
    MPI_Comm made;
    int neighbors[2];
    MPI_Cart_create(team->comm, 1, &team->size, (int[]){true}, false, &made);
    MPI_Neighbor_allgather(&team->rank, 1, MPI_INT, neighbors, 1, MPI_INT, made);
    CHECK_EQUAL(neighbors[0], (team->rank + team->size - 1) % team->size);
    CHECK_EQUAL(neighbors[1], (team->rank + 1) % team->size);
    return made;
}

static MPI_Comm exchange_and_merge(MPI_Comm inter, bool is_high)
{
    MPI_Comm merged;
    int ranks[MOST_RANKS], rank = rank_in(inter);
    exchange(inter, random_bytes(256 * KIB) / (int)sizeof(int));
    MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, inter);
    for (int remote = 0; remote < remote_size_of(inter); remote++)
        CHECK_EQUAL(ranks[remote], remote);
    MPI_Intercomm_merge(inter, is_high, &merged);
    CHECK_EQUAL(rank_in(merged), rank + (is_high ? remote_size_of(inter) : 0));
    return merged;
}

static MPI_Comm make_from_halves(const struct team *team)
{
    if (team->size == 1)
        return make_duplicate(team);
    int border = between(1, team->size - 1);
    bool is_high = team->rank >= border;
    MPI_Comm half, inter;
    MPI_Comm_split(team->comm, is_high, 0, &half);
    MPI_Intercomm_create(half, 0, team->comm, is_high ? 0 : border, COMMON_TAGS, &inter);
    MPI_Comm merged = exchange_and_merge(inter, is_high);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
    return merged;
}

static void play_communicator(struct team *team)
{
    MPI_Comm (*const makers[])(const struct team *) = {make_subset, make_subset, make_duplicate, make_ring,
                                                       make_from_halves};
    dawdle();
    MPI_Comm made = ANY_OF(makers)(team);
    play(made, team->depth + 1);
    MPI_Comm_free(&made);
}

static bool has_threads(void)
{
    int level;
    MPI_Query_thread(&level);
    return level == MPI_THREAD_MULTIPLE;
}

struct strand {
    pthread_t thread;
    const struct team *team;
    MPI_Comm comm;
    uint64_t state;
    uint64_t private_state;
    int tag; /* on the team's communicator, where the threads of a rank compete for messages */
    struct payload payload;
};

/* Each thread sends one message to the next rank, and takes whichever comes from the one before. */
static void compete(const struct strand *strand)
{
    const struct team *team = strand->team;
    struct buffer sent = buffer_holding(strand->payload), received = buffer_awaiting(strand->payload);
    MPI_Request request;
    MPI_Message matched;
    MPI_Status status;
    MPI_Isend(WHOLE(sent), (team->rank + 1) % team->size, strand->tag, team->comm, &request);
    MPI_Mprobe(MPI_ANY_SOURCE, strand->tag, team->comm, &matched, &status);
    dawdle();
    MPI_Mrecv(WHOLE(received), &matched, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_status(&status, (team->rank + team->size - 1) % team->size, strand->tag, strand->payload);
    buffer_close(&sent, "a thread's send");
    buffer_close(&received, "a thread's receive");
}

static void *run_strand(void *argument)
{
    const struct strand *strand = argument;
    state = strand->state;
    private_state = strand->private_state;
    compete(strand);
    play(strand->comm, strand->team->depth + 1);
    return NULL;
}

static void play_threads(struct team *team)
{
    if (!has_threads())
        return;
    struct strand strands[MOST_THREADS];
    struct strand common = {
        .team = team, .tag = ++team->last_tag, .payload = random_payload(team, 256 * KIB)};
    int count = between(2, MOST_THREADS);
    for (struct strand *strand = strands; strand < strands + count; strand++) {
        *strand = common;
        strand->comm = make_duplicate(team);
        strand->state = random_next(&state);
        strand->private_state = random_next(&private_state);
        CHECK_EQUAL(pthread_create(&strand->thread, NULL, run_strand, strand), 0);
    }
    for (struct strand *strand = strands; strand < strands + count; strand++) {
        CHECK_EQUAL(pthread_join(strand->thread, NULL), 0);
        MPI_Comm_free(&strand->comm);
    }
}

/* Parents and children both come here. The children learn from the parents where the program stands. */
static void play_across(MPI_Comm inter, bool is_child, int depth)
{
    uint64_t position[] = {state, depth};
    int root = is_child ? 0 : rank_in(inter) == 0 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Bcast(position, 2, MPI_UINT64_T, root, inter);
    state = position[0];
    if (is_child)
        private_state = key_for(state, rank_in(inter));
    MPI_Comm merged = exchange_and_merge(inter, is_child);
    play(merged, (int)position[1] + 1);
    if (one_in(2))
        disconnect(merged);
    else
        MPI_Comm_free(&merged);
    disconnect(inter);
}

static void play_spawn(struct team *team)
{
    char *level = has_threads() ? "multiple" : "single";
    int count = between(1, MOST_CHILDREN);
    children_spawned += count;
    play_across(spawn_role(level, count, team->comm), false, team->depth);
}
