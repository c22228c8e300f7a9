/* MPI_Comm_split, and the constructors that reduce to it: MPI_Comm_create and MPI_Intercomm_merge. */
#include <stdlib.h>

#include "coll/algorithms/internal.h"
#include "comm/construct.h"
#include "object/group_operations.h"

struct split_entry {
    int64_t color;
    int32_t key;
    int32_t rank; /* in the sender's own group */
    struct draft_ids ids;
};

/* One group of the new communicator. */
struct side {
    struct group *group; /* NULL if nobody chose the color */
    struct draft_ids *ids;
};

static int compare_entries(const void *one, const void *other)
{
    const struct split_entry *left = one;
    const struct split_entry *right = other;
    if (left->key != right->key)
        return left->key < right->key ? -1 : 1;
    return left->rank - right->rank;
}

/* Moves the entries of one color to the front, in the order of the new ranks, and counts them. */
static int select_color(struct split_entry *entries, int count, int64_t color)
{
    int kept = 0;
    for (int rank = 0; rank < count; rank++)
        if (entries[rank].color == color)
            entries[kept++] = entries[rank];
    qsort(entries, kept, sizeof *entries, compare_entries);
    return kept;
}

static int side_make(struct side *side, const struct group *parent_group, struct split_entry *entries,
                     int64_t color)
{
    int size = select_color(entries, parent_group->size, color);
    if (size == 0)
        return MPI_SUCCESS;
    side->ids = malloc(size * sizeof *side->ids);
    struct process *members = malloc(size * sizeof *members);
    int error = side->ids && members ? MPI_SUCCESS : fail_no_memory("the members of a communicator");
    for (int rank = 0; rank < size && !error; rank++) {
        side->ids[rank] = entries[rank].ids;
        members[rank] = group_process(parent_group, entries[rank].rank);
    }
    if (!error)
        error = group_of_members(members, size, &side->group);
    if (!error)
        side->group->session = parent_group->session;
    free(members);
    return error;
}

static void side_free(struct side *side)
{
    if (side->group)
        group_release(side->group);
    free(side->ids);
}

/* The result is NULL for an intercommunicator whose remote group would be empty. */
static int complete_split(struct comm *parent, struct split_entry *entries, int64_t color, struct comm **comm)
{
    struct side local = {0};
    struct side remote = {0};
    const struct side *targets = comm_is_inter(parent) ? &remote : &local;
    int error = side_make(&local, parent->group, entries + comm_local_offset(parent), color);
    if (!error && comm_is_inter(parent))
        error = side_make(&remote, parent->targets, entries + comm_remote_offset(parent), color);
    if (!error && targets->group) {
        comm_inherit(*comm, parent);
        error = comm_complete(*comm, local.group, local.ids, targets->group, targets->ids);
    } else {
        comm_discard(comm);
    }
    side_free(&local);
    side_free(&remote);
    return error;
}

int comm_split_wide(struct comm *parent, int64_t color, int key, struct comm **comm)
{
    *comm = NULL;
    struct comm *everyone = comm_everyone(parent);
    struct split_entry *entries = malloc(everyone->size * sizeof *entries);
    if (!entries)
        return fail_no_memory("the colors of a split");
    struct split_entry own = {.color = color, .key = key, .rank = parent->rank};
    int error = color < 0 ? MPI_SUCCESS : comm_draft(comm_is_inter(parent), comm, &own.ids);
    if (!error)
        error = internal_allgather(everyone, &own, entries, sizeof own);
    if (!error && *comm)
        error = complete_split(parent, entries, color, comm);
    free(entries);
    return comm_deliver(comm, error);
}

int comm_split(struct comm *parent, int color, int key, struct comm **comm)
{
    if (color < 0 && color != MPI_UNDEFINED)
        return fail(MPI_ERR_ARG, "color is %d, but must be at least 0 or MPI_UNDEFINED", color);
    return comm_split_wide(parent, color, key, comm);
}

/* The groups given on an intracommunicator are disjoint, so each one's first member can be its color. */
int comm_create(struct comm *parent, const struct group *group, struct comm **comm)
{
    int error = comm_require_subgroup(parent, group);
    int color = group->rank == MPI_UNDEFINED ? NO_COLOR : 0;
    if (!error && color != NO_COLOR && !comm_is_inter(parent))
        error = group_translate(group, 1, &(int){0}, parent->group, &color);
    return error ? error : comm_split_wide(parent, color, group->rank, comm);
}

int intercomm_merge(struct comm *parent, bool is_high, struct comm **comm)
{
    int error = comm_require_inter(parent);
    if (!error)
        error = comm_split_wide(parent->united, 0, is_high, comm);
    if (!error) {
        comm_inherit(*comm, parent);
        (*comm)->group->session = parent->session;
    }
    return error;
}
