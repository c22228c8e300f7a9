#include "coll/algorithms/collectives.h"
#include "coll/algorithms/data_movement.h"

enum { FEW_MEMBERS = 4, DIRECT_MEMBER_LIMIT = 32, SHORT_BLOCK = 2 * KIB, BY_HOST_LIMIT = 4 * MIB };

static void allgather_directly(struct schedule *schedule, const struct team *team, const struct payload *own,
                               const struct blocks *all)
{
    struct payload own_block = blocks_get(all, team->rank);
    for (int distance = 1; distance < team->size; distance++)
        schedule_send(schedule, team, team_shift(team, team->rank, distance), own);
    schedule_receive_blocks(schedule, team, all, team->rank);
    schedule_copy(schedule, &own_block, own);
    schedule_wait(schedule);
}

static void allgather_by_ring(struct schedule *schedule, const struct team *team, const struct payload *own,
                              const struct blocks *all)
{
    struct payload block = blocks_get(all, team->rank);
    schedule_copy(schedule, &block, own);
    for (int distance = 1; distance < team->size; distance++) {
        schedule_send(schedule, team, team_shift(team, team->rank, 1), &block);
        block = blocks_get(all, team_shift(team, team->rank, -distance));
        schedule_receive_last(schedule, team, team_shift(team, team->rank, -1), &block);
    }
}

/* The bytes in `number` blocks, from this member's on and wrapping around. */
static int64_t bytes_ahead(const struct team *team, const struct blocks *all, int64_t number)
{
    int end = (int)minimum(team->rank + number, team->size);
    return blocks_bytes(all, team->rank, end) + blocks_bytes(all, 0, (int)(team->rank + number - end));
}

/* Bruck's algorithm: each round doubles the run of blocks that a member has, which starts with its own. */
static void allgather_by_bruck(struct schedule *schedule, const struct team *team, const struct payload *own,
                               const struct blocks *all, int64_t total)
{
    struct payload packed = schedule_scratch_payload(schedule, total);
    struct payload first = payload_part(&packed, 0, bytes_ahead(team, all, 1));
    schedule_copy(schedule, &first, own);
    for (int64_t held = 1; held < team->size; held *= 2) {
        int64_t number = minimum(held, team->size - held);
        struct payload outgoing = payload_part(&packed, 0, bytes_ahead(team, all, number));
        struct payload incoming =
            payload_part(&packed, bytes_ahead(team, all, held), bytes_ahead(team, all, held + number));
        schedule_send(schedule, team, team_shift(team, team->rank, (int)-held), &outgoing);
        schedule_receive_last(schedule, team, team_shift(team, team->rank, (int)held), &incoming);
    }
    schedule_unpack(schedule, all, packed.address, team->rank, team->size);
}

/* Gives the members of `team` the `number` blocks that its member 0 has. */
static void broadcast_blocks(struct schedule *schedule, const struct team *team, const struct blocks *all,
                             int number)
{
    if (blocks_are_regular(all)) {
        struct payload whole = blocks_run(all, 0, number);
        schedule_broadcast(schedule, team, 0, &whole);
        return;
    }
    struct payload packed = schedule_scratch_payload(schedule, blocks_bytes(all, 0, number));
    if (team->rank == 0)
        schedule_pack(schedule, packed.address, all, 0, number);
    schedule_broadcast(schedule, team, 0, &packed);
    if (team->rank != 0)
        schedule_unpack(schedule, all, packed.address, 0, number);
}

/* Two levels: a gather within each host, an allgather among the leaders, a broadcast within each host. */
static void allgather_by_host(struct schedule *schedule, const struct hosts *hosts, const struct payload *own,
                              const struct blocks *all, int64_t total)
{
    const struct team *within = &hosts->within;
    struct datatype *byte = datatype_predefined(DATATYPE_BYTE);
    struct payload packed = schedule_scratch_payload(schedule, total);
    struct blocks by_host = blocks_side_by_side(schedule, packed.address, byte, hosts->leaders.size);
    for (int host = 0; host < hosts->leaders.size; host++) {
        int64_t bytes = 0;
        for (int i = hosts->starts[host]; i < hosts->starts[host + 1]; i++)
            bytes += blocks_get(all, hosts->ranks[i]).bytes;
        blocks_append(&by_host, host, bytes);
    }
    struct payload of_host = blocks_get(&by_host, hosts->leaders.rank);
    struct blocks by_member = blocks_side_by_side(schedule, of_host.address, byte, within->size);
    for (int member = 0; member < within->size; member++)
        blocks_append(&by_member, member, blocks_get(all, within->members[member]).bytes);

    schedule_gather_flat(schedule, within, 0, own, &by_member);
    if (within->rank == 0)
        schedule_allgather(schedule, &hosts->leaders, &of_host, &by_host);
    schedule_broadcast(schedule, within, 0, &packed);
    int64_t position = 0;
    for (int i = 0; i < hosts->starts[hosts->leaders.size]; i++) {
        struct payload block = blocks_get(all, hosts->ranks[i]);
        struct payload part = payload_part(&packed, position, position + block.bytes);
        schedule_copy(schedule, &block, &part);
        position += block.bytes;
    }
}

static enum algorithm choose(const struct team *team, int64_t total)
{
    if (team->size <= FEW_MEMBERS)
        return ALLGATHER_DIRECT;
    if (total / team->size <= SHORT_BLOCK)
        return team->is_oversubscribed ? ALLGATHER_FLAT : ALLGATHER_BRUCK;
    if (team->is_on_one_host && team->size <= DIRECT_MEMBER_LIMIT)
        return ALLGATHER_DIRECT;
    return team->is_oversubscribed ? ALLGATHER_FLAT : ALLGATHER_RING;
}

void schedule_allgather(struct schedule *schedule, const struct team *team, const struct payload *own,
                        const struct blocks *all)
{
    int64_t total = blocks_bytes(all, 0, team->size);
    if (total == 0)
        return;
    if (team->hosts && total <= BY_HOST_LIMIT) {
        allgather_by_host(schedule, team->hosts, own, all, total);
        return;
    }
    switch (forced_or(ALLGATHER_DIRECT, ALLGATHER_RING, choose(team, total))) {
    case ALLGATHER_DIRECT:
        allgather_directly(schedule, team, own, all);
        break;
    case ALLGATHER_FLAT:
        schedule_gather_flat(schedule, team, 0, own, all);
        broadcast_blocks(schedule, team, all, team->size);
        break;
    case ALLGATHER_BRUCK:
        allgather_by_bruck(schedule, team, own, all, total);
        break;
    default:
        allgather_by_ring(schedule, team, own, all);
    }
}

static void allgather_between_groups(struct schedule *schedule, const struct payload *own,
                                     const struct blocks *all)
{
    const struct team *local = schedule_local_team(schedule);
    schedule_send(schedule, schedule->team, 0, own);
    if (local->rank == 0)
        schedule_receive_blocks(schedule, schedule->team, all, -1);
    schedule_wait(schedule);
    broadcast_blocks(schedule, local, all, schedule->team->size);
}

int coll_allgather(struct blocks *own, struct blocks *all, struct comm *comm, const struct form *form)
{
    struct payload payload;
    int error = check_blocks(all, comm->target_count);
    if (!error)
        error = comm_is_inter(comm) ? check_block(own, &payload)
                                    : check_own_block(own, all, comm->rank, &payload);
    if (error)
        return error;
    struct schedule storage;
    struct coll_signature signature = {.collective = COLLECTIVE_ALLGATHER,
                                       .bytes = blocks_common_bytes(all, blocks_get(all, 0).bytes)};
    struct schedule *schedule = schedule_begin(&storage, comm, signature, form);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    if (comm_is_inter(comm))
        allgather_between_groups(schedule, &payload, all);
    else
        schedule_allgather(schedule, schedule->team, &payload, all);
    return schedule_end(schedule, form);
}
