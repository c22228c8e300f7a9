/* Random group operations against lists of ranks.
 * run: 1 7
 */
#include <limits.h>

#include "verify.h"

static void add_filtered(struct members *result, const struct members *from, const struct members *other,
                         bool is_in)
{
    for (int position = 0; position < from->count; position++)
        if ((position_in(other, from->ranks[position]) != MPI_UNDEFINED) == is_in)
            result->ranks[result->count++] = from->ranks[position];
}

static void test_sets(const struct members *left, const struct members *right)
{
    struct members either = *left, both = {0}, only_left = {0};
    add_filtered(&either, right, left, false);
    add_filtered(&both, left, right, true);
    add_filtered(&only_left, left, right, false);
    MPI_Group one = group_of(left), other = group_of(right), result;
    MPI_Group_union(one, other, &result);
    verify_group(result, &either);
    MPI_Group_intersection(one, other, &result);
    verify_group(result, &both);
    MPI_Group_difference(one, other, &result);
    verify_group(result, &only_left);

    int comparison;
    MPI_Group_compare(one, other, &comparison);
    if (left->count != right->count || only_left.count > 0)
        CHECK_EQUAL(comparison, MPI_UNEQUAL);
    else
        CHECK_EQUAL(comparison,
                    memcmp(left->ranks, right->ranks, left->count * sizeof(int)) ? MPI_SIMILAR : MPI_IDENT);
    verify_group(one, left);
    verify_group(other, right);
}

static void test_selection(const struct members *members, uint64_t *random)
{
    int first = random_below(random, members->count), last = random_below(random, members->count);
    int stride = (1 + random_below(random, 3)) * (last < first ? -1 : 1);
    struct members positions = {0}, listed = {0}, others = {0};
    for (int position = first; (last - position) * stride >= 0; position += stride) {
        positions.ranks[positions.count++] = position;
        listed.ranks[listed.count++] = members->ranks[position];
    }
    add_filtered(&others, members, &listed, false);
    MPI_Group group = group_of(members), result;
    MPI_Group_range_incl(group, 1, (int[][3]){{first, last, stride}}, &result);
    verify_group(result, &listed);
    MPI_Group_range_excl(group, 1, (int[][3]){{first, last, stride}}, &result);
    verify_group(result, &others);
    MPI_Group_incl(group, positions.count, positions.ranks, &result);
    verify_group(result, &listed);
    MPI_Group_excl(group, positions.count, positions.ranks, &result);
    verify_group(result, &others);
    MPI_Group_free(&group);
}

static void test_bad_arguments(void)
{
    MPI_Group world, result;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    int rank;
    MPI_Group_translate_ranks(world, 1, (int[]){MPI_PROC_NULL}, MPI_GROUP_EMPTY, &rank);
    CHECK_EQUAL(rank, MPI_PROC_NULL);
    CHECK_ERROR(MPI_Group_translate_ranks(world, 1, &world_size, world, &rank), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_incl(world, 1, &world_size, &result), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_incl(world, 2, (int[2]){0}, &result), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_excl(world, 1, (int[]){-1}, &result), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_excl(world, -1, &rank, &result), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Group_range_incl(world, 1, (int[1][3]){{0}}, &result), MPI_ERR_ARG);
    int backwards[][3] = {{0, 1, -1}}, endless[][3] = {{0, INT_MAX, 1}};
    CHECK_ERROR(MPI_Group_range_incl(world, 1, backwards, &result), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Group_range_excl(world, 1, endless, &result), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Group_union(world, MPI_GROUP_NULL, &result), MPI_ERR_GROUP);
    MPI_Group stale = world;
    MPI_Group_free(&world);
    CHECK_ERROR(MPI_Group_free(&stale), MPI_ERR_GROUP);
}

int main(void)
{
    test_start();
    uint64_t random = test_seed();
    for (int round = 0; round < 2000; round++) {
        struct members left = random_members(&random, random_below(&random, world_size + 1));
        struct members right = random_members(&random, random_below(&random, world_size + 1));
        test_sets(&left, &right);
        if (left.count > 0)
            test_selection(&left, &random);
    }
    test_return_errors();
    test_bad_arguments();
    return test_end();
}
