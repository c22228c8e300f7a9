#include "coll/stage.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "coll/reduction.h"
#include "transport/shm/passage.h"
#include "transport/shm/shm.h"

enum {
    MEMBER_LIMIT = 64,
    WISHES_BEFORE_BUILDING = 3,
    STAGE_LIMIT = 8, /* for one process */
    LARGEST_SLOT = 64 * KIB,
    PAIR_SLOT = 256 * KIB,
    PAIR_SEGMENT = PAIR_SLOT / 2,
    ALL_SLOTS = 8 * MIB,
};

struct stage {
    _Atomic int users;
    int64_t offset; /* in the shared heap */
    int64_t size;
    int64_t slot_bytes;
    int64_t lengths[MEMBER_LIMIT]; /* of the vector, as each member sees it */
    /* Rows of one slot for each member: first the results, then the operands of each member's part of them.
     */
    _Alignas(2 * CACHE_LINE) char rows[];
};

static int stage_count;

/* Several ranks read what this one writes, so one passage stands for all. */
static struct passage passage;

static struct stage *stage_map(int64_t offset, int64_t size)
{
    void *address;
    if (stage_count == STAGE_LIMIT || shm_heap_map(offset, size, &address))
        return NULL;
    struct stage *stage = address;
    atomic_fetch_add(&stage->users, 1);
    stage_count++;
    return stage;
}

void stage_release(struct stage *stage)
{
    if (!stage)
        return;
    int64_t offset = stage->offset;
    int64_t size = stage->size;
    bool is_last = atomic_fetch_sub(&stage->users, 1) == 1;
    shm_heap_unmap(stage, size);
    if (is_last)
        shm_heap_free(offset, size);
    stage_count--;
}

static struct stage *stage_allocate(int64_t size, int64_t slot_bytes)
{
    int64_t offset;
    if (stage_count == STAGE_LIMIT || shm_heap_allocate(size, &offset))
        return NULL;
    struct stage *stage = stage_map(offset, size);
    if (stage)
        *stage = (struct stage){.users = 1, .offset = offset, .size = size, .slot_bytes = slot_bytes};
    else
        shm_heap_free(offset, size);
    return stage;
}

/* NULL on all members if any cannot have it; messages then do the work. */
static struct stage *stage_build(struct plan *plan, const struct team *team)
{
    int64_t slots = (int64_t)team->size * (team->size + 1);
    int64_t slot_bytes =
        team->size == 2 ? PAIR_SLOT : minimum(LARGEST_SLOT, ALL_SLOTS / slots & -2 * CACHE_LINE);
    int64_t size = (int64_t)sizeof(struct stage) + slots * slot_bytes;
    bool is_shared = shm_is_local(group_process(team->comm->group, team_shift(team, team->rank, -1)));
    struct stage *stage = team->rank == 0 && is_shared ? stage_allocate(size, slot_bytes) : NULL;
    int64_t offset = stage ? stage->offset : 0;
    struct payload announcement = payload_of_bytes(&offset, sizeof offset);
    plan_broadcast_by_tree(plan, team, 0, &announcement, WIDE_TREE);
    if (team->rank != 0 && is_shared && offset != 0 && !plan->error)
        stage = stage_map(offset, size);
    /* The first barrier settles the number of users, and the second keeps it until all have read it. */
    plan_barrier(plan, team);
    bool is_complete = stage && atomic_load(&stage->users) == team->size;
    plan_barrier(plan, team);
    if (is_complete && !plan->error)
        return stage;
    stage_release(stage);
    return NULL;
}

bool stage_is_ready(struct plan *plan, const struct team *team, bool is_urgent)
{
    struct coll_state *state = team->comm->coll_state;
    if (plan->request || team != plan->team || !team->is_on_one_host || team->size > MEMBER_LIMIT)
        return false;
    /* A member whose last barrier failed does not know that the others have finished reading. */
    if (team->comm->closed_lanes)
        return false;
    if (state->stage_wishes < WISHES_BEFORE_BUILDING) {
        state->stage_wishes = is_urgent ? WISHES_BEFORE_BUILDING : state->stage_wishes + 1;
        if (state->stage_wishes == WISHES_BEFORE_BUILDING)
            state->stage = stage_build(plan, team);
    }
    return state->stage;
}

static struct stage *stage_of(const struct plan *plan)
{
    return plan->team->comm->coll_state->stage;
}

static char *row_of(const struct plan *plan, int member)
{
    return stage_of(plan)->rows + (member + 1) * stage_of(plan)->slot_bytes * plan->team->size;
}

/* Short pieces keep the passage's trials cheap. */
static void write_in_pieces(char *to, const struct payload *from, int64_t position, int64_t bytes)
{
    enum { PIECE = 16 * KIB };
    for (int64_t done = 0; done < bytes; done += PIECE)
        passage_write(&passage, to + done, from, position + done, minimum(bytes - done, PIECE));
}

/* The first barrier of a segment. All members find the same difference in lengths, and so stop together. */
static bool open_results(struct plan *plan, int64_t position, int64_t bytes)
{
    int64_t *lengths = stage_of(plan)->lengths;
    if (position == 0)
        lengths[plan->team->rank] = bytes;
    plan_barrier(plan, plan->team);
    for (int rank = 0; position == 0 && rank < plan->team->size && !plan->error; rank++)
        if (lengths[rank] != bytes)
            plan->error = fail(lengths[rank] > bytes ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME,
                               "rank %d of %s gave %" PRId64 " bytes where this rank gave %" PRId64
                               "; the ranks disagree on a count or a datatype",
                               rank, comm_name(plan->team->comm), lengths[rank], bytes);
    return !plan->error;
}

static bool close_results(struct plan *plan)
{
    plan_barrier(plan, plan->team);
    return !plan->error;
}

/* A member that has already failed still goes through the first segment, whose barriers tell the others. */
static bool has_segment_at(const struct plan *plan, int64_t position, int64_t bytes)
{
    return position == 0 || (position < bytes && !plan->error);
}

void stage_broadcast(struct plan *plan, int root, const struct payload *data)
{
    struct stage *stage = stage_of(plan);
    bool is_root = plan->team->rank == root;
    for (int64_t position = 0, bytes; has_segment_at(plan, position, data->bytes); position += bytes) {
        bytes = minimum(data->bytes - position, stage->slot_bytes * plan->team->size);
        if (open_results(plan, position, data->bytes) && is_root)
            write_in_pieces(stage->rows, data, position, bytes);
        if (close_results(plan) && !is_root)
            payload_write(data, position, stage->rows, bytes);
    }
}

bool stage_can_reduce(const struct plan *plan)
{
    const struct datatype *basic = plan->datatype->basic;
    return plan->op->is_predefined && basic && basic->is_contiguous && CACHE_LINE % basic->size == 0;
}

/* Each member reduces one part of the segment. Parts are whole cache lines, but for the last. */
static void allreduce_segment(struct plan *plan, const struct payload *input, const struct payload *output,
                              int64_t position, int64_t bytes)
{
    const struct team *team = plan->team;
    struct stage *stage = stage_of(plan);
    int64_t part = round_up(bytes, (int64_t)team->size * CACHE_LINE) / team->size;
    for (int member = 0; member < team->size && member * part < bytes; member++)
        if (member != team->rank || input->layout)
            write_in_pieces(row_of(plan, member) + team->rank * stage->slot_bytes, input,
                            position + member * part, minimum(part, bytes - member * part));
    int64_t start = team->rank * part;
    if (open_results(plan, position, input->bytes) && start < bytes) {
        struct operands operands = {.team = team,
                                    .slots = row_of(plan, team->rank),
                                    .stride = stage->slot_bytes,
                                    .count = minimum(part, bytes - start) / plan->datatype->size};
        operands.own = input->layout ? slot_of(&operands, team->rank) : input->address + position + start;
        combine_operands(plan, &operands, stage->rows + start);
    }
    if (close_results(plan))
        payload_write(output, position, stage->rows, bytes);
}

/* Two members each reduce the whole vector, which moves no more data between them than sharing the work
 * would, and copies less. Each fills its row in turn, so one barrier tells the other both that a segment is
 * there and that those before it have been read. */
static void allreduce_in_pair(struct plan *plan, const struct payload *input, const struct payload *output)
{
    int rank = plan->team->rank;
    char *packed_result = output->layout ? plan_scratch(plan, PAIR_SEGMENT) : NULL;
    for (int64_t position = 0; has_segment_at(plan, position, input->bytes); position += PAIR_SEGMENT) {
        int64_t bytes = minimum(PAIR_SEGMENT, input->bytes - position);
        int64_t place = position % (INT64_C(2) * PAIR_SLOT);
        write_in_pieces(row_of(plan, rank) + place, input, position, bytes);
        if (!open_results(plan, position, input->bytes))
            break;
        const char *own = input->layout ? row_of(plan, rank) + place : input->address + position;
        const char *other = row_of(plan, 1 - rank) + place;
        char *result = output->layout ? packed_result : output->address + position;
        plan_combine(plan, rank == 0 ? own : other, rank == 0 ? other : own, result,
                     bytes / plan->datatype->size);
        if (output->layout)
            payload_write(output, position, packed_result, bytes);
    }
    close_results(plan);
}

void stage_allreduce(struct plan *plan, const char *input, char *output, int64_t count)
{
    struct payload given = vector_payload(plan, input, count);
    struct payload result = vector_payload(plan, output, count);
    int64_t segment = stage_of(plan)->slot_bytes * plan->team->size;
    plan->datatype = plan->datatype->basic;
    if (plan->team->size == 2) {
        allreduce_in_pair(plan, &given, &result);
        return;
    }
    for (int64_t position = 0; has_segment_at(plan, position, given.bytes); position += segment)
        allreduce_segment(plan, &given, &result, position, minimum(segment, given.bytes - position));
}
