/* Gather and scatter, which mirror each other. */
#include "coll/algorithms/collectives.h"
#include "coll/algorithms/data_movement.h"

enum { SHORT_LIMIT = 1 * KIB, MANY_MEMBERS = 32 };

void schedule_send_blocks(struct schedule *schedule, const struct team *team, const struct blocks *blocks,
                          int skipped)
{
    for (int member = 0; member < team->size; member++) {
        struct payload block = blocks_get(blocks, member);
        if (member != skipped)
            schedule_send(schedule, team, member, &block);
    }
}

void schedule_receive_blocks(struct schedule *schedule, const struct team *team, const struct blocks *blocks,
                             int skipped)
{
    for (int member = 0; member < team->size; member++) {
        struct payload block = blocks_get(blocks, member);
        if (member != skipped)
            schedule_receive(schedule, team, member, &block);
    }
}

void schedule_gather_flat(struct schedule *schedule, const struct team *team, int root,
                          const struct payload *own, const struct blocks *all)
{
    if (team->rank == root) {
        struct payload own_block = blocks_get(all, root);
        schedule_receive_blocks(schedule, team, all, root);
        schedule_copy(schedule, &own_block, own);
    } else {
        schedule_send(schedule, team, root, own);
    }
    schedule_wait(schedule);
}

void schedule_scatter_flat(struct schedule *schedule, const struct team *team, int root,
                           const struct blocks *all, const struct payload *own)
{
    if (team->rank == root) {
        struct payload own_block = blocks_get(all, root);
        schedule_send_blocks(schedule, team, all, root);
        schedule_copy(schedule, own, &own_block);
    } else {
        schedule_receive(schedule, team, root, own);
    }
    schedule_wait(schedule);
}

/* A member of a tree, with room for the blocks of its subtree. Its own comes first. */
struct relay {
    struct tree tree;
    struct payload subtree;
    struct payload first;
};

static struct relay relay_create(struct schedule *schedule, int root, int64_t block_bytes)
{
    const struct team *team = schedule->team;
    struct relay relay = {.tree = tree_at(team_shift(team, team->rank, -root), team->size, RADIX_4_TREE)};
    relay.subtree = schedule_scratch_payload(schedule, (relay.tree.end - relay.tree.member) * block_bytes);
    relay.first = payload_part(&relay.subtree, 0, block_bytes);
    return relay;
}

typedef void transfer_function(struct schedule *schedule, const struct team *team, int partner,
                               const struct payload *payload);

static void relay_with_children(struct schedule *schedule, int root, const struct relay *relay,
                                transfer_function *transfer)
{
    const struct tree *tree = &relay->tree;
    int64_t bytes = relay->first.bytes;
    for (int end = tree->end, child; (child = tree_child_before(tree, end)) != tree->member; end = child) {
        struct payload part =
            payload_part(&relay->subtree, (child - tree->member) * bytes, (end - tree->member) * bytes);
        transfer(schedule, schedule->team, team_shift(schedule->team, root, child), &part);
    }
    schedule_wait(schedule);
}

static void gather_by_tree(struct schedule *schedule, int root, const struct payload *own,
                           const struct blocks *all, int64_t block_bytes)
{
    const struct team *team = schedule->team;
    struct relay relay = relay_create(schedule, root, block_bytes);
    schedule_copy(schedule, &relay.first, own);
    relay_with_children(schedule, root, &relay, schedule_receive);
    if (team->rank == root)
        schedule_unpack(schedule, all, relay.subtree.address, root, team->size);
    else
        schedule_send(schedule, team, team_shift(team, root, relay.tree.parent), &relay.subtree);
}

static void scatter_by_tree(struct schedule *schedule, int root, const struct blocks *all,
                            const struct payload *own, int64_t block_bytes)
{
    const struct team *team = schedule->team;
    struct relay relay = relay_create(schedule, root, block_bytes);
    if (team->rank == root)
        schedule_pack(schedule, relay.subtree.address, all, root, team->size);
    else
        schedule_receive(schedule, team, team_shift(team, root, relay.tree.parent), &relay.subtree);
    schedule_wait(schedule);
    relay_with_children(schedule, root, &relay, schedule_send);
    /* A root that scatters in place may not write to its buffer. */
    struct payload own_block = team->rank == root ? blocks_get(all, root) : relay.first;
    schedule_copy(schedule, own, &own_block);
}

/* A tree trades messages at the root for copies. It needs equal blocks, so the v variants cannot use it. */
static bool chooses_tree(const struct team *team, const struct blocks *all, int64_t block_bytes,
                         enum algorithm flat, enum algorithm tree)
{
    bool prefers_tree = block_bytes <= SHORT_LIMIT && team->size >= MANY_MEMBERS && !team->is_oversubscribed;
    return blocks_are_regular(all) && forced_or(flat, tree, prefers_tree ? tree : flat) == tree;
}

static void gather(struct schedule *schedule, int root, const struct payload *own, const struct blocks *all)
{
    const struct team *team = schedule->team;
    int64_t block_bytes = team->rank == root ? blocks_bytes(all, root, root + 1) : own->bytes;
    schedule->is_direct = !chooses_tree(team, all, block_bytes, GATHER_FLAT, GATHER_TREE);
    if (schedule->is_direct)
        schedule_gather_flat(schedule, team, root, own, all);
    else
        gather_by_tree(schedule, root, own, all, block_bytes);
}

static void scatter(struct schedule *schedule, int root, const struct blocks *all, const struct payload *own)
{
    const struct team *team = schedule->team;
    int64_t block_bytes = team->rank == root ? blocks_bytes(all, root, root + 1) : own->bytes;
    schedule->is_direct = !chooses_tree(team, all, block_bytes, SCATTER_FLAT, SCATTER_TREE);
    if (schedule->is_direct)
        schedule_scatter_flat(schedule, team, root, all, own);
    else
        scatter_by_tree(schedule, root, all, own, block_bytes);
}

static void move_between_groups(struct schedule *schedule, bool is_gather, int root,
                                const struct payload *own, const struct blocks *all)
{
    schedule->is_direct = true;
    if (root == MPI_ROOT)
        (is_gather ? schedule_receive_blocks : schedule_send_blocks)(schedule, schedule->team, all, -1);
    else if (root != MPI_PROC_NULL)
        (is_gather ? schedule_send : schedule_receive)(schedule, schedule->team, root, own);
}

static int check_buffers(struct blocks *own, struct blocks *all, int root, const struct comm *comm,
                         struct payload *payload)
{
    if (root == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (root == MPI_ROOT)
        return check_blocks(all, comm->target_count);
    if (comm_is_inter(comm) || root != comm->rank)
        return check_block(own, payload);
    int error = check_blocks(all, comm->size);
    return error ? error : check_own_block(own, all, root, payload);
}

static int gather_or_scatter(enum collective collective, struct blocks *own, struct blocks *all, int root,
                             struct comm *comm, const struct form *form)
{
    struct payload payload = {0};
    int error = check_buffers(own, all, root, comm, &payload);
    if (error)
        return error;
    struct schedule storage;
    int64_t bytes = root == comm->rank && !comm_is_inter(comm) ? blocks_get(all, root).bytes : payload.bytes;
    struct coll_signature signature = {
        .collective = collective, .root = root, .bytes = blocks_common_bytes(all, bytes)};
    struct schedule *schedule = schedule_begin(&storage, comm, signature, form);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    if (comm_is_inter(comm))
        move_between_groups(schedule, collective == COLLECTIVE_GATHER, root, &payload, all);
    else if (collective == COLLECTIVE_GATHER)
        gather(schedule, root, &payload, all);
    else
        scatter(schedule, root, all, &payload);
    return schedule_end(schedule, form);
}

int coll_gather(struct blocks *own, struct blocks *all, int root, struct comm *comm, const struct form *form)
{
    return gather_or_scatter(COLLECTIVE_GATHER, own, all, root, comm, form);
}

int coll_scatter(struct blocks *all, struct blocks *own, int root, struct comm *comm, const struct form *form)
{
    return gather_or_scatter(COLLECTIVE_SCATTER, own, all, root, comm, form);
}
