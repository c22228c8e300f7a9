#include "coll/algorithms/collectives.h"
#include "coll/algorithms/data_movement.h"

enum {
    WINDOW = 32, /* partners in one round, which bounds the messages that wait at a rank */
    SWAP_SPACE = 1 * MIB,
    SHORT_BLOCK = 256,
    MANY_MEMBERS = 24,
};

/* Sparse exchanges are common, so empty blocks send nothing. */
static void send_block(struct schedule *schedule, const struct team *team, int to,
                       const struct payload *block)
{
    if (block->bytes > 0)
        schedule_send(schedule, team, to, block);
}

static void receive_block(struct schedule *schedule, const struct team *team, int from,
                          const struct blocks *incoming)
{
    struct payload block = blocks_get(incoming, from);
    if (block.bytes > 0)
        schedule_receive(schedule, team, from, &block);
}

/* Each member sends to the one at a growing distance, in a circle as large as the larger of two groups. */
static void exchange_pairwise(struct schedule *schedule, const struct team *team,
                              const struct blocks *outgoing, const struct blocks *incoming)
{
    bool is_inter = comm_is_inter(team->comm);
    struct team circle = {.size = is_inter ? (int)maximum(team->size, team->comm->size) : team->size};
    for (int distance = is_inter ? 0 : 1; distance < circle.size; distance++) {
        int to = team_shift(&circle, team->rank, distance);
        int from = team_shift(&circle, team->rank, -distance);
        if (to < team->size) {
            struct payload block = blocks_get(outgoing, to);
            send_block(schedule, team, to, &block);
        }
        if (from < team->size)
            receive_block(schedule, team, from, incoming);
        if (distance % WINDOW == WINDOW - 1)
            schedule_wait(schedule);
    }
    if (!is_inter) {
        struct payload own = blocks_get(outgoing, team->rank);
        struct payload own_block = blocks_get(incoming, team->rank);
        schedule_copy(schedule, &own_block, &own);
    }
    schedule_wait(schedule);
}

/* Two members swap blocks at the step that is the sum of their ranks. Each ends a round when its scratch
 * space is full. They need not agree on when, since both have always started the earliest unfinished step. */
static void exchange_in_place(struct schedule *schedule, const struct team *team, const struct blocks *blocks)
{
    int64_t capacity = minimum(blocks_bytes(blocks, 0, team->size), SWAP_SPACE);
    for (int member = 0; member < team->size; member++)
        if (member != team->rank)
            capacity = maximum(capacity, blocks_get(blocks, member).bytes);
    struct payload space = schedule_scratch_payload(schedule, capacity);
    int64_t used = 0;
    for (int step = 0; step < team->size; step++) {
        int partner = team_shift(team, step, -team->rank);
        if (partner == team->rank)
            continue;
        struct payload block = blocks_get(blocks, partner);
        if (used + block.bytes > capacity || step % WINDOW == 0) {
            schedule_wait(schedule);
            used = 0;
        }
        struct payload saved = payload_part(&space, used, used + block.bytes);
        used += block.bytes;
        schedule_copy(schedule, &saved, &block);
        send_block(schedule, team, partner, &saved);
        receive_block(schedule, team, partner, blocks);
    }
    schedule_wait(schedule);
}

/* Copies every second run of `run_bytes` in `held` to or from `bundle`, and returns the bytes copied. */
static int64_t copy_bundle(struct schedule *schedule, bool is_packing, const struct payload *held,
                           const struct payload *bundle, int64_t run_bytes)
{
    int64_t bytes = 0;
    for (int64_t start = run_bytes; start < held->bytes; start += 2 * run_bytes) {
        struct payload run = payload_part(held, start, minimum(start + run_bytes, held->bytes));
        struct payload part = payload_part(bundle, bytes, bytes + run.bytes);
        schedule_copy(schedule, is_packing ? &part : &run, is_packing ? &run : &part);
        bytes += run.bytes;
    }
    return bytes;
}

/* Bruck's algorithm: the block at position p travels p members, in one hop for each set bit of p. */
static void exchange_by_bruck(struct schedule *schedule, const struct team *team,
                              const struct blocks *outgoing, const struct blocks *incoming,
                              int64_t block_bytes)
{
    struct payload held = schedule_scratch_payload(schedule, team->size * block_bytes);
    struct payload leaving = schedule_scratch_payload(schedule, team->size / 2 * block_bytes);
    struct payload arriving = schedule_scratch_payload(schedule, leaving.bytes);
    schedule_pack(schedule, held.address, outgoing, team->rank, team->size);
    for (int64_t bit = 1; bit < team->size; bit *= 2) {
        leaving.bytes = copy_bundle(schedule, true, &held, &leaving, bit * block_bytes);
        arriving.bytes = leaving.bytes;
        schedule_send(schedule, team, team_shift(team, team->rank, (int)bit), &leaving);
        schedule_receive_last(schedule, team, team_shift(team, team->rank, (int)-bit), &arriving);
        copy_bundle(schedule, false, &held, &arriving, bit * block_bytes);
    }
    for (int position = 0; position < team->size; position++) {
        struct payload block = blocks_get(incoming, team_shift(team, team->rank, -position));
        struct payload part = payload_part(&held, position * block_bytes, (position + 1) * block_bytes);
        schedule_copy(schedule, &block, &part);
    }
}

/* Bruck's algorithm needs every member to know the size of every block. */
static enum algorithm choose(const struct team *team, const struct blocks *outgoing)
{
    if (!blocks_are_regular(outgoing) || comm_is_inter(team->comm))
        return ALLTOALL_PAIRWISE;
    bool wants_bruck = team->size >= MANY_MEMBERS && blocks_bytes(outgoing, 0, 1) <= SHORT_BLOCK;
    return forced_or(ALLTOALL_PAIRWISE, ALLTOALL_BRUCK, wants_bruck ? ALLTOALL_BRUCK : ALLTOALL_PAIRWISE);
}

void schedule_alltoall(struct schedule *schedule, const struct team *team, const struct blocks *outgoing,
                       const struct blocks *incoming)
{
    schedule->is_direct = choose(team, outgoing) == ALLTOALL_PAIRWISE;
    if (!schedule->is_direct)
        exchange_by_bruck(schedule, team, outgoing, incoming, blocks_bytes(outgoing, 0, 1));
    else if (outgoing == incoming)
        exchange_in_place(schedule, team, incoming);
    else
        exchange_pairwise(schedule, team, outgoing, incoming);
}

static int check_outgoing(struct blocks *outgoing, const struct blocks *incoming, const struct comm *comm)
{
    int error = check_blocks(outgoing, comm->target_count);
    if (error || comm_is_inter(comm))
        return error;
    struct payload own = blocks_get(outgoing, comm->rank);
    struct payload own_block = blocks_get(incoming, comm->rank);
    return check_distinct(&own, &own_block);
}

int coll_alltoall(struct blocks *outgoing, struct blocks *incoming, struct comm *comm,
                  const struct form *form)
{
    bool is_in_place = outgoing->address == MPI_IN_PLACE && !comm_is_inter(comm);
    int error = check_blocks(incoming, comm->target_count);
    if (!error && !is_in_place)
        error = check_outgoing(outgoing, incoming, comm);
    if (error)
        return error;
    struct schedule storage;
    struct coll_signature signature = {.collective = COLLECTIVE_ALLTOALL,
                                       .bytes = blocks_common_bytes(incoming, blocks_get(incoming, 0).bytes)};
    struct schedule *schedule = schedule_begin(&storage, comm, signature, form);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    schedule_alltoall(schedule, schedule->team, is_in_place ? incoming : outgoing, incoming);
    return schedule_end(schedule, form);
}
