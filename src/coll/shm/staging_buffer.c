#include "coll/shm/staging_buffer.h"

#include <inttypes.h>

#include "coll/schedule/reduction.h"
#include "coll/shm/shared_region.h"
#include "node/store_choice.h"

enum {
    MEMBER_LIMIT = 64,
    WISHES_BEFORE_BUILDING = 3,
    STAGES_OF_A_PROCESS = 8,
    LARGEST_SLOT = 64 * KIB,
    PAIR_SEGMENT = 128 * KIB,
    ALL_SLOTS = 8 * MIB,
};

struct stage {
    /* Members write operands where they last read some, since their caches hold those lines. So the operands'
     * rows and columns change places at each segment. Member 0 notes here how they stand at a vector's end.
     */
    bool is_turned;
    int64_t lengths[MEMBER_LIMIT]; /* of the vector, as each member sees it */
    /* Rows of one slot for each member: first the results, then a square of operands. */
    _Alignas(2 * CACHE_LINE) char rows[];
};

static int allowance = STAGES_OF_A_PROCESS;

/* Several ranks read what this one writes, so one passage stands for all. */
static struct passage passage;

void stage_release(struct stage *stage)
{
    commons_release(stage, &allowance);
}

static int64_t slot_count(const struct team *team)
{
    return (int64_t)team->size * (team->size + 1);
}

static int64_t slot_bytes(const struct team *team)
{
    return team->size == 2 ? PAIR_SEGMENT
                           : minimum(LARGEST_SLOT, ALL_SLOTS / slot_count(team) & -2 * CACHE_LINE);
}

bool stage_is_ready(struct plan *plan, const struct team *team, bool is_urgent)
{
    struct coll_state *state = team->comm->coll_state;
    if (!commons_may_serve(plan, team) || team->size > MEMBER_LIMIT)
        return false;
    /* A member whose last barrier failed does not know that the others have finished reading. */
    if (team->comm->closed_lanes)
        return false;
    if (state->stage_wishes < WISHES_BEFORE_BUILDING) {
        state->stage_wishes = is_urgent ? WISHES_BEFORE_BUILDING : state->stage_wishes + 1;
        if (state->stage_wishes == WISHES_BEFORE_BUILDING)
            state->stage =
                commons_build(plan, sizeof(struct stage) + slot_count(team) * slot_bytes(team), &allowance);
    }
    return state->stage;
}

static struct stage *stage_of(const struct plan *plan)
{
    return plan->team->comm->coll_state->stage;
}

static char *slot_between(const struct plan *plan, int writer, int reader, bool is_turned)
{
    int64_t members = plan->team->size;
    int64_t index = is_turned ? writer * members + reader : reader * members + writer;
    return stage_of(plan)->rows + (members + index) * slot_bytes(plan->team);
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
        bytes = minimum(data->bytes - position, slot_bytes(plan->team) * plan->team->size);
        if (open_results(plan, position, data->bytes) && is_root)
            write_in_pieces(stage->rows, data, position, bytes);
        if (close_results(plan) && !is_root)
            payload_write(data, position, stage->rows, bytes);
    }
}

/* Call it between a barrier, after which no member reads the note, and the vector's last. */
static void note_turn(struct plan *plan, bool is_turned)
{
    if (plan->team->rank == 0 && !plan->error)
        stage_of(plan)->is_turned = is_turned;
}

/* Each member reduces one part of the segment. Parts are whole cache lines, but for the last. */
static void allreduce_segment(struct plan *plan, const struct payload *input, const struct payload *output,
                              int64_t position, int64_t bytes)
{
    const struct team *team = plan->team;
    struct stage *stage = stage_of(plan);
    bool is_turned = stage->is_turned;
    int64_t part = round_up(bytes, (int64_t)team->size * CACHE_LINE) / team->size;
    for (int member = 0; member < team->size && member * part < bytes; member++)
        if (member != team->rank || input->layout)
            payload_read(input, position + member * part, slot_between(plan, team->rank, member, is_turned),
                         minimum(part, bytes - member * part));
    int64_t start = team->rank * part;
    if (open_results(plan, position, input->bytes) && start < bytes) {
        struct operands operands = {.team = team,
                                    .slots = slot_between(plan, 0, team->rank, is_turned),
                                    .stride = slot_bytes(team) * (is_turned ? team->size : 1),
                                    .count = minimum(part, bytes - start) / plan->datatype->size};
        operands.own = input->layout ? slot_of(&operands, team->rank) : input->address + position + start;
        combine_operands(plan, &operands, stage->rows + start);
    }
    note_turn(plan, !is_turned);
    if (close_results(plan))
        payload_write(output, position, stage->rows, bytes);
}

/* Two members each reduce the whole vector, which moves no more data between them than sharing the work
 * would, and copies less. Each overwrites only what it has read itself, so a segment needs one barrier. */
static void allreduce_in_pair(struct plan *plan, const struct payload *input, const struct payload *output)
{
    int rank = plan->team->rank;
    bool is_turned = stage_of(plan)->is_turned;
    char *packed = input->layout ? plan_scratch(plan, PAIR_SEGMENT) : NULL;
    for (int64_t position = 0; has_segment_at(plan, position, input->bytes); position += PAIR_SEGMENT) {
        int64_t bytes = minimum(PAIR_SEGMENT, input->bytes - position);
        char *given = slot_between(plan, rank, 1 - rank, is_turned);
        payload_read(input, position, given, bytes);
        if (packed)
            memcpy(packed, given, bytes);
        if (!open_results(plan, position, input->bytes))
            break;
        const char *own = packed ? packed : input->address + position;
        const char *other = slot_between(plan, 1 - rank, rank, is_turned);
        char *result = packed ? packed : output->address + position;
        plan_combine(plan, rank == 0 ? own : other, rank == 0 ? other : own, result,
                     bytes / plan->datatype->size);
        if (packed)
            payload_write(output, position, packed, bytes);
        is_turned = !is_turned;
    }
    note_turn(plan, is_turned);
    close_results(plan);
}

void stage_allreduce(struct plan *plan, const char *input, char *output, int64_t count)
{
    struct payload given = vector_payload(plan, input, count);
    struct payload result = vector_payload(plan, output, count);
    int64_t segment = slot_bytes(plan->team) * plan->team->size;
    plan->datatype = plan->datatype->basic;
    if (plan->team->size == 2) {
        allreduce_in_pair(plan, &given, &result);
        return;
    }
    for (int64_t position = 0; has_segment_at(plan, position, given.bytes); position += segment)
        allreduce_segment(plan, &given, &result, position, minimum(segment, given.bytes - position));
}
