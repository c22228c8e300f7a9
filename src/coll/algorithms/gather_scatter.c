/* Gather and scatter, which mirror each other. */
#include "coll/algorithms/collectives.h"
#include "coll/algorithms/data_movement.h"

enum { SHORT_LIMIT = 1 * KIB, MANY_MEMBERS = 32 };

void plan_send_blocks(struct plan *plan, const struct team *team, const struct blocks *blocks, int skipped)
{
    for (int member = 0; member < team->size; member++) {
        struct payload block = blocks_get(blocks, member);
        if (member != skipped)
            plan_send(plan, team, member, &block);
    }
}

void plan_receive_blocks(struct plan *plan, const struct team *team, const struct blocks *blocks, int skipped)
{
    for (int member = 0; member < team->size; member++) {
        struct payload block = blocks_get(blocks, member);
        if (member != skipped)
            plan_receive(plan, team, member, &block);
    }
}

void plan_gather_flat(struct plan *plan, const struct team *team, int root, const struct payload *own,
                      const struct blocks *all)
{
    if (team->rank == root) {
        struct payload place = blocks_get(all, root);
        plan_receive_blocks(plan, team, all, root);
        plan_copy(plan, &place, own);
    } else {
        plan_send(plan, team, root, own);
    }
    plan_wait(plan);
}

void plan_scatter_flat(struct plan *plan, const struct team *team, int root, const struct blocks *all,
                       const struct payload *own)
{
    if (team->rank == root) {
        struct payload place = blocks_get(all, root);
        plan_send_blocks(plan, team, all, root);
        plan_copy(plan, own, &place);
    } else {
        plan_receive(plan, team, root, own);
    }
    plan_wait(plan);
}

/* A member of a tree, with room for the blocks of its subtree. Its own comes first. */
struct relay {
    struct tree tree;
    struct payload subtree;
    struct payload first;
};

static struct relay relay_create(struct plan *plan, int root, int64_t block_bytes)
{
    const struct team *team = plan->team;
    struct relay relay = {.tree = tree_at(team_shift(team, team->rank, -root), team->size, BUSHY_TREE)};
    relay.subtree = plan_scratch_payload(plan, (relay.tree.end - relay.tree.member) * block_bytes);
    relay.first = payload_part(&relay.subtree, 0, block_bytes);
    return relay;
}

typedef void transfer_function(struct plan *plan, const struct team *team, int partner,
                               const struct payload *payload);

static void relay_with_children(struct plan *plan, int root, const struct relay *relay,
                                transfer_function *transfer)
{
    const struct tree *tree = &relay->tree;
    int64_t bytes = relay->first.bytes;
    for (int end = tree->end, child; (child = tree_child_before(tree, end)) != tree->member; end = child) {
        struct payload part =
            payload_part(&relay->subtree, (child - tree->member) * bytes, (end - tree->member) * bytes);
        transfer(plan, plan->team, team_shift(plan->team, root, child), &part);
    }
    plan_wait(plan);
}

static void gather_by_tree(struct plan *plan, int root, const struct payload *own, const struct blocks *all,
                           int64_t block_bytes)
{
    const struct team *team = plan->team;
    struct relay relay = relay_create(plan, root, block_bytes);
    plan_copy(plan, &relay.first, own);
    relay_with_children(plan, root, &relay, plan_receive);
    if (team->rank == root)
        plan_unpack(plan, all, relay.subtree.address, root, team->size);
    else
        plan_send(plan, team, team_shift(team, root, relay.tree.parent), &relay.subtree);
}

static void scatter_by_tree(struct plan *plan, int root, const struct blocks *all, const struct payload *own,
                            int64_t block_bytes)
{
    const struct team *team = plan->team;
    struct relay relay = relay_create(plan, root, block_bytes);
    if (team->rank == root)
        plan_pack(plan, relay.subtree.address, all, root, team->size);
    else
        plan_receive(plan, team, team_shift(team, root, relay.tree.parent), &relay.subtree);
    plan_wait(plan);
    relay_with_children(plan, root, &relay, plan_send);
    /* A root that scatters in place may not write to its buffer. */
    struct payload place = team->rank == root ? blocks_get(all, root) : relay.first;
    plan_copy(plan, own, &place);
}

/* A tree spares the root many messages at the price of more copies. It needs every member to know the size
 * of every block, so it cannot serve the v variants. */
static bool chooses_tree(const struct team *team, const struct blocks *all, int64_t block_bytes,
                         enum algorithm flat, enum algorithm tree)
{
    bool is_fit = block_bytes <= SHORT_LIMIT && team->size >= MANY_MEMBERS && !team->is_crowded;
    return blocks_are_regular(all) && forced_or(flat, tree, is_fit ? tree : flat) == tree;
}

static void gather(struct plan *plan, int root, const struct payload *own, const struct blocks *all)
{
    const struct team *team = plan->team;
    int64_t block_bytes = team->rank == root ? blocks_bytes(all, root, root + 1) : own->bytes;
    plan->is_direct = !chooses_tree(team, all, block_bytes, GATHER_FLAT, GATHER_TREE);
    if (plan->is_direct)
        plan_gather_flat(plan, team, root, own, all);
    else
        gather_by_tree(plan, root, own, all, block_bytes);
}

static void scatter(struct plan *plan, int root, const struct blocks *all, const struct payload *own)
{
    const struct team *team = plan->team;
    int64_t block_bytes = team->rank == root ? blocks_bytes(all, root, root + 1) : own->bytes;
    plan->is_direct = !chooses_tree(team, all, block_bytes, SCATTER_FLAT, SCATTER_TREE);
    if (plan->is_direct)
        plan_scatter_flat(plan, team, root, all, own);
    else
        scatter_by_tree(plan, root, all, own, block_bytes);
}

static void move_between_groups(struct plan *plan, bool is_gather, int root, const struct payload *own,
                                const struct blocks *all)
{
    plan->is_direct = true;
    if (root == MPI_ROOT)
        (is_gather ? plan_receive_blocks : plan_send_blocks)(plan, plan->team, all, -1);
    else if (root != MPI_PROC_NULL)
        (is_gather ? plan_send : plan_receive)(plan, plan->team, root, own);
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
    struct plan storage;
    int64_t bytes = root == comm->rank && !comm_is_inter(comm) ? blocks_get(all, root).bytes : payload.bytes;
    struct terms terms = {.collective = collective, .root = root, .bytes = blocks_common_bytes(all, bytes)};
    struct plan *plan = plan_begin(&storage, comm, terms, form);
    if (!plan)
        return MPI_ERR_NO_MEM;
    if (comm_is_inter(comm))
        move_between_groups(plan, collective == COLLECTIVE_GATHER, root, &payload, all);
    else if (collective == COLLECTIVE_GATHER)
        gather(plan, root, &payload, all);
    else
        scatter(plan, root, all, &payload);
    return plan_end(plan, form);
}

int coll_gather(struct blocks *own, struct blocks *all, int root, struct comm *comm, const struct form *form)
{
    return gather_or_scatter(COLLECTIVE_GATHER, own, all, root, comm, form);
}

int coll_scatter(struct blocks *all, struct blocks *own, int root, struct comm *comm, const struct form *form)
{
    return gather_or_scatter(COLLECTIVE_SCATTER, own, all, root, comm, form);
}
