#include "object/group_operations.h"
#include "base/hash.h"

#include <inttypes.h>
#include <stdlib.h>

/* Finds a process's rank in a group in constant time. A regular group needs no table for that. */
struct rank_index {
    const struct group *group;
    int *slots; /* open addressing; each holds a rank plus one, or zero */
    uint64_t mask;
};

/* The members of a new group. Each allocation here has a spare element, so that none has size zero. */
struct member_list {
    struct process *members;
    int count;
};

/* Ranks picked from a group, each at most once. */
struct subset {
    const struct group *group;
    bool *is_picked;
    struct member_list list;
};

uint64_t group_hash(const struct group *group)
{
    uint64_t hash = 0;
    for (int rank = 0; rank < group->size; rank++)
        hash = hash_combine(hash, process_hash(group_process(group, rank)));
    return hash;
}

/* The slot that holds the process, or the empty one where it belongs. */
static int *index_slot(const struct rank_index *index, struct process process)
{
    for (uint64_t position = process_hash(process);; position++) {
        int *slot = &index->slots[position & index->mask];
        if (!*slot || process_is_same(index->group->members[*slot - 1], process))
            return slot;
    }
}

/* The caller frees the slots. */
static int index_open(struct rank_index *index, const struct group *group)
{
    *index = (struct rank_index){group, NULL, 1};
    if (!group->members)
        return MPI_SUCCESS;
    while (index->mask < 2 * (uint64_t)group->size)
        index->mask = 2 * index->mask + 1;
    index->slots = calloc(index->mask + 1, sizeof *index->slots);
    if (!index->slots)
        return fail_no_memory("the index of a group");
    for (int rank = 0; rank < group->size; rank++)
        *index_slot(index, group->members[rank]) = rank + 1;
    return MPI_SUCCESS;
}

static int index_find(const struct rank_index *index, struct process process)
{
    const struct group *group = index->group;
    if (index->slots) {
        int slot = *index_slot(index, process);
        return slot ? slot - 1 : MPI_UNDEFINED;
    }
    int rank = group->stride ? (process.rank - group->first) / group->stride : 0;
    bool is_member = rank >= 0 && rank < group->size && process_is_same(group_process(group, rank), process);
    return is_member ? rank : MPI_UNDEFINED;
}

static int members_open(struct member_list *list, int64_t capacity)
{
    *list = (struct member_list){malloc((capacity + 1) * sizeof *list->members), 0};
    return list->members ? MPI_SUCCESS : fail_no_memory("the members of a group");
}

static void members_add_all(struct member_list *list, const struct group *group)
{
    for (int rank = 0; rank < group->size; rank++)
        list->members[list->count++] = group_process(group, rank);
}

/* Adds the members of `group` that are in `other`, or those that are not. */
static int members_add_some(struct member_list *list, const struct group *group, const struct group *other,
                            bool wants_common)
{
    struct rank_index index;
    int error = index_open(&index, other);
    for (int rank = 0; rank < group->size && !error; rank++) {
        struct process member = group_process(group, rank);
        if ((index_find(&index, member) != MPI_UNDEFINED) == wants_common)
            list->members[list->count++] = member;
    }
    free(index.slots);
    return error;
}

/* Frees the list, and unless there was an error, makes its group. */
static int members_close(struct member_list *list, int error, struct group **group)
{
    if (!error)
        error = group_of_members(list->members, list->count, group);
    free(list->members);
    return error;
}

static bool is_predefined(const struct group *group)
{
    return object_index(group) == GROUP_EMPTY;
}

struct group *group_open(struct group *group)
{
    if (group->size == 0)
        return object_at(OBJECT_GROUP, GROUP_EMPTY);
    shared_object_open(&group->shared);
    return group;
}

struct group *group_publish(struct group *group, struct session *session)
{
    struct group *published = group_open(group);
    if (!is_predefined(published))
        published->session = session;
    group_release(group);
    return published;
}

int group_count_common(const struct group *group, const struct group *other, int *count)
{
    struct member_list common;
    int error = members_open(&common, group->size);
    if (!error)
        error = members_add_some(&common, group, other, true);
    *count = common.count;
    free(common.members);
    return error;
}

static int add_union(struct member_list *list, const struct group *left, const struct group *right)
{
    members_add_all(list, left);
    return members_add_some(list, right, left, false);
}

int groups_require_disjoint(const struct group *one, const struct group *other)
{
    int common;
    int error = group_count_common(one, other, &common);
    if (error || common == 0)
        return error;
    return fail(MPI_ERR_GROUP, "the two groups must be disjoint, but %d processes are in both", common);
}

int group_unite(const struct group *one, const struct group *other, struct group **united)
{
    bool is_in_order = process_precedes(group_process(one, 0), group_process(other, 0));
    int64_t size = (int64_t)one->size + other->size;
    struct member_list list;
    int error = members_open(&list, size);
    if (!error)
        error = groups_require_disjoint(one, other);
    if (!error)
        error = add_union(&list, is_in_order ? one : other, is_in_order ? other : one);
    return members_close(&list, error, united);
}

int group_get_size(const struct group *group, int *size)
{
    *size = group->size;
    return MPI_SUCCESS;
}

int group_get_rank(const struct group *group, int *rank)
{
    *rank = group->rank;
    return MPI_SUCCESS;
}

static int check_member(const struct group *group, int64_t rank, const char *array, int position)
{
    if (rank >= 0 && rank < group->size)
        return MPI_SUCCESS;
    return fail(MPI_ERR_RANK, "%s[%d] names rank %" PRId64 ", but the group has %d processes", array,
                position, rank, group->size);
}

int group_translate(const struct group *from, int count, const int *ranks, const struct group *to,
                    int *translated)
{
    struct rank_index index;
    int error = index_open(&index, to);
    for (int position = 0; position < count && !error; position++) {
        int rank = ranks[position];
        if (rank != MPI_PROC_NULL)
            error = check_member(from, rank, "ranks1", position);
        if (!error)
            translated[position] =
                rank == MPI_PROC_NULL ? rank : index_find(&index, group_process(from, rank));
    }
    free(index.slots);
    return error;
}

int group_compare(const struct group *left, const struct group *right, int *result)
{
    *result = MPI_UNEQUAL;
    if (left->size != right->size)
        return MPI_SUCCESS;
    int rank = left == right ? left->size : 0;
    while (rank < left->size && process_is_same(group_process(left, rank), group_process(right, rank)))
        rank++;
    if (rank == left->size) {
        *result = MPI_IDENT;
        return MPI_SUCCESS;
    }
    int common;
    int error = group_count_common(left, right, &common);
    if (common == left->size)
        *result = MPI_SIMILAR;
    return error;
}

int group_combine(enum set_operation operation, const struct group *left, const struct group *right,
                  struct group **result)
{
    struct member_list list;
    int error = members_open(&list, (int64_t)left->size + right->size);
    if (!error && operation == SET_UNION)
        error = add_union(&list, left, right);
    else if (!error)
        error = members_add_some(&list, left, right, operation == SET_INTERSECTION);
    error = members_close(&list, error, result);
    if (!error)
        *result = group_publish(*result, left->session ? left->session : right->session);
    return error;
}

static int subset_open(struct subset *subset, const struct group *group)
{
    *subset = (struct subset){.group = group, .is_picked = calloc((size_t)group->size + 1, sizeof(bool))};
    return subset->is_picked ? members_open(&subset->list, group->size) : fail_no_memory("a set of ranks");
}

static int pick(struct subset *subset, int64_t rank, const char *array, int position)
{
    int error = check_member(subset->group, rank, array, position);
    if (error)
        return error;
    if (subset->is_picked[rank])
        return fail(MPI_ERR_RANK, "%s[%d] names rank %" PRId64 " a second time", array, position, rank);
    subset->is_picked[rank] = true;
    subset->list.members[subset->list.count++] = group_process(subset->group, (int)rank);
    return MPI_SUCCESS;
}

static int subset_close(struct subset *subset, int error, enum selection selection, struct group **result)
{
    const struct group *group = subset->group;
    struct member_list *list = &subset->list;
    if (!error && selection == SELECT_OTHERS) {
        list->count = 0;
        for (int rank = 0; rank < group->size; rank++)
            if (!subset->is_picked[rank])
                list->members[list->count++] = group_process(group, rank);
    }
    free(subset->is_picked);
    error = members_close(list, error, result);
    if (!error)
        *result = group_publish(*result, group->session);
    return error;
}

int group_select(enum selection selection, const struct group *group, int count, const int *ranks,
                 struct group **result)
{
    struct subset subset;
    int error = subset_open(&subset, group);
    for (int position = 0; position < count && !error; position++)
        error = pick(&subset, ranks[position], "ranks", position);
    return subset_close(&subset, error, selection, result);
}

static int pick_range(struct subset *subset, const int range[3], int position)
{
    int64_t span = (int64_t)range[1] - range[0];
    int64_t stride = range[2];
    if (stride == 0 || span * stride < 0)
        return fail(MPI_ERR_ARG, "ranges[%d] has a stride of %d, which does not lead from %d to %d", position,
                    range[2], range[0], range[1]);
    int error = MPI_SUCCESS;
    for (int64_t step = 0; step <= span / stride && !error; step++)
        error = pick(subset, range[0] + step * stride, "ranges", position);
    return error;
}

int group_select_ranges(enum selection selection, const struct group *group, int count, int ranges[][3],
                        struct group **result)
{
    struct subset subset;
    int error = subset_open(&subset, group);
    for (int position = 0; position < count && !error; position++)
        error = pick_range(&subset, ranges[position], position);
    return subset_close(&subset, error, selection, result);
}

int group_free(struct group **group)
{
    if (!is_predefined(*group)) {
        shared_object_close(&(*group)->shared);
        group_release(*group);
    }
    *group = NULL;
    return MPI_SUCCESS;
}
