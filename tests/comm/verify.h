/* Checks that a communicator has the right members and carries messages between them. */
#pragma once

#include "check.h"

enum { RANK_LIMIT = 16 };

/* World ranks, in the order of a group. */
struct members {
    int count;
    int ranks[RANK_LIMIT];
};

static inline int position_in(const struct members *members, int rank)
{
    for (int position = 0; position < members->count; position++)
        if (members->ranks[position] == rank)
            return position;
    return MPI_UNDEFINED;
}

static inline struct members members_between(int first, int end, int stride)
{
    struct members members = {0};
    for (int rank = first; rank < end; rank += stride)
        members.ranks[members.count++] = rank;
    return members;
}

static inline MPI_Group group_of(const struct members *members)
{
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, members->count, members->ranks, &group);
    MPI_Group_free(&world);
    return group;
}

/* Frees the group. */
static inline void verify_group(MPI_Group group, const struct members *expected)
{
    int size, rank;
    MPI_Group_size(group, &size);
    MPI_Group_rank(group, &rank);
    CHECK_EQUAL(size, expected->count);
    CHECK_EQUAL(rank, position_in(expected, world_rank));
    CHECK_EQUAL(group == MPI_GROUP_EMPTY, size == 0);

    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    struct members all = members_between(0, world_size, 1);
    int translated[RANK_LIMIT];
    MPI_Group_translate_ranks(world, world_size, all.ranks, group, translated);
    for (int other = 0; other < world_size; other++)
        CHECK_EQUAL(translated[other], position_in(expected, other));
    MPI_Group_free(&world);
    MPI_Group_free(&group);
    CHECK(group == MPI_GROUP_NULL);
}

/* Collective. `remote` is NULL for an intracommunicator. */
static inline void verify_comm(MPI_Comm comm, const struct members *local, const struct members *remote)
{
    int is_inter, rank, size;
    MPI_Comm_test_inter(comm, &is_inter);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    CHECK_EQUAL(is_inter, remote != NULL);
    CHECK_EQUAL(rank, position_in(local, world_rank));
    CHECK_EQUAL(size, local->count);
    MPI_Group group;
    MPI_Comm_group(comm, &group);
    verify_group(group, local);
    if (remote) {
        MPI_Comm_remote_size(comm, &size);
        CHECK_EQUAL(size, remote->count);
        MPI_Comm_remote_group(comm, &group);
        verify_group(group, remote);
    }

    const struct members *targets = remote ? remote : local;
    MPI_Request sends[RANK_LIMIT];
    for (int target = 0; target < size; target++)
        MPI_Isend(&world_rank, 1, MPI_INT, target, 0, comm, &sends[target]);
    int expected_sum = 0;
    for (int source = 0; source < size; source++) {
        int sender;
        MPI_Recv(&sender, 1, MPI_INT, source, 0, comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(sender, targets->ranks[source]);
        expected_sum += sender;
        MPI_Wait(&sends[source], MPI_STATUS_IGNORE);
    }
    int sum;
    MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQUAL(sum, expected_sum);
}

static inline void verify_and_free(MPI_Comm comm, const struct members *local, const struct members *remote)
{
    if (position_in(local, world_rank) == MPI_UNDEFINED || (remote && remote->count == 0)) {
        CHECK(comm == MPI_COMM_NULL);
        return;
    }
    verify_comm(comm, local, remote);
    MPI_Comm_free(&comm);
    CHECK(comm == MPI_COMM_NULL);
}

static inline struct members random_members(uint64_t *random, int count)
{
    struct members members = members_between(0, world_size, 1);
    for (int position = 0; position < count; position++) {
        int other = position + random_below(random, world_size - position);
        int rank = members.ranks[other];
        members.ranks[other] = members.ranks[position];
        members.ranks[position] = rank;
    }
    members.count = count;
    return members;
}

static inline bool has_value(MPI_Info info, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL + 1];
    int flag;
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &flag);
    return expected ? flag && strcmp(value, expected) == 0 : !flag;
}

static inline MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}
