/* Every constructor, on random parents of both kinds.
 * run: 1 2 7
 */
#include "verify.h"

/* A communicator and its expected members. */
struct subject {
    MPI_Comm comm;
    struct members local;
    const struct members *remote;
};

static uint64_t state;

/* Leaves the ranks with different free slots, so that their ids for the next communicator differ. */
static void skew_ids(void)
{
    MPI_Comm spares[RANK_LIMIT];
    for (int spare = 0; spare < world_rank; spare++)
        MPI_Comm_dup(MPI_COMM_SELF, &spares[spare]);
    for (int spare = 0; spare < world_rank; spare++)
        MPI_Comm_free(&spares[spare]);
}

static struct members split_members(const struct members *parent, const int *colors, const int *keys)
{
    struct members members = {0};
    for (int key = -1; key <= 1 && colors[world_rank] != MPI_UNDEFINED; key++)
        for (int position = 0; position < parent->count; position++) {
            int rank = parent->ranks[position];
            if (colors[rank] == colors[world_rank] && keys[rank] == key)
                members.ranks[members.count++] = rank;
        }
    return members;
}

static void test_splits(const struct subject *parent)
{
    int colors[RANK_LIMIT], keys[RANK_LIMIT];
    for (int rank = 0; rank < world_size; rank++) {
        colors[rank] = (int[]){0, 0, parent->remote ? 0 : 1, MPI_UNDEFINED}[random_below(&state, 4)];
        keys[rank] = random_below(&state, 3) - 1;
    }
    struct members local = split_members(&parent->local, colors, keys);
    struct members remote = parent->remote ? split_members(parent->remote, colors, keys) : local;
    MPI_Comm comm;
    MPI_Comm_split(parent->comm, colors[world_rank], keys[world_rank], &comm);
    verify_and_free(comm, &local, parent->remote ? &remote : NULL);

    MPI_Group group = group_of(&local);
    MPI_Comm_create(parent->comm, group, &comm);
    verify_and_free(comm, &local, parent->remote ? &remote : NULL);
    if (!parent->remote) {
        MPI_Comm_create_group(parent->comm, group, 5, &comm);
        verify_and_free(comm, &local, NULL);
        MPI_Comm_create_from_group(group, "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        verify_and_free(comm, &local, NULL);
    }
    MPI_Group_free(&group);
}

static void test_duplicates(const struct subject *parent)
{
    MPI_Comm comms[4];
    MPI_Request requests[3];
    MPI_Comm_idup(parent->comm, &comms[0], &requests[0]);
    MPI_Comm_idup(parent->comm, &comms[1], &requests[1]);
    MPI_Comm_dup(parent->comm, &comms[3]);
    MPI_Barrier(parent->comm);
    MPI_Comm_idup(comms[3], &comms[2], &requests[2]);
    for (int position = 2; position >= 0; position--)
        MPI_Wait(&requests[position], MPI_STATUS_IGNORE);
    for (int position = 0; position < 4; position++) {
        int comparison;
        MPI_Comm_compare(parent->comm, comms[position], &comparison);
        CHECK_EQUAL(comparison, MPI_CONGRUENT);
        verify_and_free(comms[position], &parent->local, parent->remote);
    }
}

static void test_children(struct subject *parent)
{
    verify_comm(parent->comm, &parent->local, parent->remote);
    skew_ids();
    test_splits(parent);
    test_duplicates(parent);
    MPI_Comm_free(&parent->comm);
}

static void test_intercommunicators(const struct members *all)
{
    int cut = 1 + random_below(&state, world_size - 1);
    struct members sides[2] = {{0}};
    for (int position = 0; position < world_size; position++) {
        struct members *side = &sides[position >= cut];
        side->ranks[side->count++] = all->ranks[position];
    }
    int leaders[2] = {random_below(&state, sides[0].count), random_below(&state, sides[1].count)};
    int own = position_in(all, world_rank) >= cut, other = !own;
    bool leads = sides[own].ranks[leaders[own]] == world_rank;
    struct subject inter = {.local = sides[own], .remote = &sides[other]};

    MPI_Comm local, merged;
    MPI_Comm_split(MPI_COMM_WORLD, own, position_in(all, world_rank), &local);
    MPI_Intercomm_create(local, leaders[own], leads ? MPI_COMM_WORLD : MPI_COMM_NULL,
                         sides[other].ranks[leaders[other]], 3, &inter.comm);
    MPI_Comm_free(&local);
    MPI_Intercomm_merge(inter.comm, own, &merged);
    verify_and_free(merged, all, NULL);
    MPI_Intercomm_merge(inter.comm, true, &merged);
    int comparison;
    MPI_Comm_compare(merged, MPI_COMM_WORLD, &comparison);
    CHECK(comparison == MPI_CONGRUENT || comparison == MPI_SIMILAR);
    MPI_Comm_compare(merged, inter.comm, &comparison);
    CHECK_EQUAL(comparison, MPI_UNEQUAL);
    MPI_Barrier(merged);
    MPI_Comm_free(&merged);
    test_children(&inter);

    MPI_Group group = group_of(&sides[own]), remote = group_of(&sides[other]);
    MPI_Intercomm_create_from_groups(group, leaders[own], leads ? remote : MPI_GROUP_NULL, leaders[other],
                                     "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &inter.comm);
    MPI_Group_free(&group);
    MPI_Group_free(&remote);
    test_children(&inter);
}

static void test_names_and_hints(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
    CHECK(strcmp(name, "MPI_COMM_WORLD") == 0 && length == 14);
    MPI_Comm_get_name(MPI_COMM_NULL, name, &length);
    CHECK(strcmp(name, "MPI_COMM_NULL") == 0);

    MPI_Comm comm, copy;
    MPI_Info info = info_with("mpi_assert_no_any_tag", "true");
    MPI_Info_set(info, "unknown", "true");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    MPI_Info_free(&info);
    MPI_Comm_set_name(comm, " a name  ");
    MPI_Comm_get_name(comm, name, &length);
    CHECK(strcmp(name, " a name") == 0);
    MPI_Comm_get_info(comm, &info);
    CHECK(has_value(info, "mpi_assert_no_any_tag", "true") && has_value(info, "unknown", NULL));
    MPI_Info_free(&info);

    MPI_Comm_dup(comm, &copy);
    MPI_Comm_get_name(copy, name, &length);
    CHECK_EQUAL(length, 0);
    MPI_Comm_get_info(copy, &info);
    CHECK(has_value(info, "mpi_assert_no_any_tag", "false"));
    MPI_Info_free(&info);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
}

static void test_bad_arguments(void)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    int size;
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Comm_dup(MPI_COMM_NULL, &comm), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Comm_split(MPI_COMM_WORLD, -5, 0, &comm), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Comm_split_type(MPI_COMM_WORLD, 12345, 0, MPI_INFO_NULL, &comm), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Comm_remote_size(MPI_COMM_WORLD, &size), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Intercomm_merge(MPI_COMM_WORLD, 0, &comm), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Intercomm_create(MPI_COMM_SELF, 1, MPI_COMM_WORLD, 0, 0, &comm), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, world_rank, 0, &comm), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_NULL, 0, 0, &comm), MPI_ERR_COMM);
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    CHECK_ERROR(MPI_Comm_create_group(MPI_COMM_WORLD, world, MPI_ANY_TAG, &comm), MPI_ERR_TAG);
    CHECK_ERROR(
        MPI_Intercomm_create_from_groups(world, 0, world, 0, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm),
        MPI_ERR_GROUP);
    if (world_size > 1)
        CHECK_ERROR(MPI_Comm_create(MPI_COMM_SELF, world, &comm), MPI_ERR_GROUP);
    CHECK(comm == MPI_COMM_NULL);
    MPI_Group_free(&world);

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm stale = comm;
    MPI_Comm_free(&comm);
    CHECK_ERROR(MPI_Comm_size(stale, &size), MPI_ERR_COMM);
}

int main(void)
{
    test_start();
    state = test_seed();
    for (int round = 0; round < 20; round++) {
        struct subject intra = {.local = random_members(&state, world_size)};
        MPI_Comm_split(MPI_COMM_WORLD, 0, position_in(&intra.local, world_rank), &intra.comm);
        test_children(&intra);
        if (world_size > 1)
            test_intercommunicators(&intra.local);
    }
    test_names_and_hints();
    test_return_errors();
    test_bad_arguments();
    return test_end();
}
