#include "coll/shm/staging_buffer.h"

#include <inttypes.h>

#include "base/assert.h"
#include "coll/schedule/message_barrier.h"
#include "coll/schedule/reduction.h"
#include "coll/shm/shared_region.h"
#include "node/store_choice.h"

enum {
    MEMBER_LIMIT = 64,
    DEMAND_BEFORE_BUILDING = 3,
    BUFFERS_PER_PROCESS = 8,
    LARGEST_SLOT = 64 * KIB,
    PAIR_SEGMENT = 128 * KIB,
    TOTAL_SLOT_BYTES = 8 * MIB,
};

struct staging_buffer {
    /* Members write operands where they last read some, since their caches hold those lines. So the square of
     * operands is transposed at each segment. Member 0 stores its orientation here. */
    bool is_transposed;
    int64_t lengths[MEMBER_LIMIT]; /* of the vector, as each member sees it */
    /* Rows of one slot for each member: first the results, then a square of operands. */
    _Alignas(2 * CACHE_LINE) char rows[];
};

static int quota = BUFFERS_PER_PROCESS;

/* Several ranks read what this one writes, so one choice of cached or streaming stores serves all. */
static struct store_choice store_choice;

void staging_buffer_release(struct staging_buffer *staging)
{
    shared_region_release(staging, &quota);
}

static int64_t slot_count(const struct team *team)
{
    return (int64_t)team->size * (team->size + 1);
}

static int64_t slot_bytes(const struct team *team)
{
    return team->size == 2 ? PAIR_SEGMENT
                           : minimum(LARGEST_SLOT, TOTAL_SLOT_BYTES / slot_count(team) & -2 * CACHE_LINE);
}

bool staging_buffer_is_ready(struct schedule *schedule, const struct team *team, bool builds_now)
{
    struct coll_state *state = team->comm->coll_state;
    if (!shared_region_applies(schedule, team) || team->size > MEMBER_LIMIT)
        return false;
    /* A member whose last barrier failed does not know that the others have finished reading. */
    if (team->comm->closed_lanes)
        return false;
    if (state->staging_buffer_demand < DEMAND_BEFORE_BUILDING) {
        state->staging_buffer_demand = builds_now ? DEMAND_BEFORE_BUILDING : state->staging_buffer_demand + 1;
        if (state->staging_buffer_demand == DEMAND_BEFORE_BUILDING)
            state->staging_buffer = shared_region_build(
                schedule, sizeof(struct staging_buffer) + slot_count(team) * slot_bytes(team), &quota);
    }
    return state->staging_buffer;
}

static struct staging_buffer *staging_buffer_of(const struct schedule *schedule)
{
    return schedule->team->comm->coll_state->staging_buffer;
}

static char *slot_between(const struct schedule *schedule, int writer, int reader, bool is_transposed)
{
    int64_t members = schedule->team->size;
    int64_t index = is_transposed ? writer * members + reader : reader * members + writer;
    return staging_buffer_of(schedule)->rows + (members + index) * slot_bytes(schedule->team);
}

/* Writes in short pieces, so that timing the slower kind of store costs little. */
static void write_in_pieces(char *to, const struct payload *from, int64_t position, int64_t bytes)
{
    enum { PIECE = 16 * KIB };
    for (int64_t done = 0; done < bytes; done += PIECE)
        store_choice_write(&store_choice, to + done, from, position + done, minimum(bytes - done, PIECE));
}

/* At the first segment it also compares the members' lengths, so that all stop together on a mismatch. */
static bool barrier_before_results(struct schedule *schedule, int64_t position, int64_t bytes)
{
    int64_t *lengths = staging_buffer_of(schedule)->lengths;
    if (position == 0)
        lengths[schedule->team->rank] = bytes;
    schedule_barrier(schedule, schedule->team);
    for (int rank = 0; position == 0 && rank < schedule->team->size && !schedule->error; rank++)
        if (lengths[rank] != bytes)
            schedule->error = fail(lengths[rank] > bytes ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME,
                                   "rank %d of %s gave %" PRId64 " bytes where this rank gave %" PRId64
                                   "; the ranks disagree on a count or a datatype",
                                   rank, comm_name(schedule->team->comm), lengths[rank], bytes);
    return !schedule->error;
}

static bool barrier_after_results(struct schedule *schedule)
{
    schedule_barrier(schedule, schedule->team);
    return !schedule->error;
}

/* A member that has failed still runs the first segment, whose barriers pass the failure to the others. */
static bool has_segment_at(const struct schedule *schedule, int64_t position, int64_t bytes)
{
    return position == 0 || (position < bytes && !schedule->error);
}

void staging_buffer_broadcast(struct schedule *schedule, int root, const struct payload *data)
{
    struct staging_buffer *staging = staging_buffer_of(schedule);
    bool is_root = schedule->team->rank == root;
    for (int64_t position = 0, bytes; has_segment_at(schedule, position, data->bytes); position += bytes) {
        bytes = minimum(data->bytes - position, slot_bytes(schedule->team) * schedule->team->size);
        if (barrier_before_results(schedule, position, data->bytes) && is_root)
            write_in_pieces(staging->rows, data, position, bytes);
        if (barrier_after_results(schedule) && !is_root)
            payload_write(data, position, staging->rows, bytes);
    }
}

/* Call it between two barriers of a vector, since members read the orientation before the first. */
static void store_orientation(struct schedule *schedule, bool is_transposed)
{
    if (schedule->team->rank == 0 && !schedule->error)
        staging_buffer_of(schedule)->is_transposed = is_transposed;
}

/* Each member reduces one part of the segment. Parts are whole cache lines, but for the last. */
static void allreduce_segment(struct schedule *schedule, const struct payload *input,
                              const struct payload *output, int64_t position, int64_t bytes)
{
    const struct team *team = schedule->team;
    struct staging_buffer *staging = staging_buffer_of(schedule);
    bool is_transposed = staging->is_transposed;
    int64_t part = round_up(bytes, (int64_t)team->size * CACHE_LINE) / team->size;
    for (int member = 0; member < team->size && member * part < bytes; member++)
        if (member != team->rank || input->layout)
            payload_read(input, position + member * part,
                         slot_between(schedule, team->rank, member, is_transposed),
                         minimum(part, bytes - member * part));
    int64_t start = team->rank * part;
    if (barrier_before_results(schedule, position, input->bytes) && start < bytes) {
        struct operands operands = {.team = team,
                                    .slots = slot_between(schedule, 0, team->rank, is_transposed),
                                    .stride = slot_bytes(team) * (is_transposed ? team->size : 1),
                                    .count = minimum(part, bytes - start) / schedule->datatype->size};
        operands.own = input->layout ? slot_of(&operands, team->rank) : input->address + position + start;
        combine_operands(schedule, &operands, staging->rows + start);
    }
    store_orientation(schedule, !is_transposed);
    if (barrier_after_results(schedule))
        payload_write(output, position, staging->rows, bytes);
}

/* Two members each reduce the whole vector, which moves no more data between them than sharing the work
 * would, and copies less. Each overwrites only what it has read itself, so a segment needs one barrier. */
static void allreduce_in_pair(struct schedule *schedule, const struct payload *input,
                              const struct payload *output)
{
    int rank = schedule->team->rank;
    bool is_transposed = staging_buffer_of(schedule)->is_transposed;
    char *packed = input->layout ? schedule_scratch(schedule, PAIR_SEGMENT) : NULL;
    for (int64_t position = 0; has_segment_at(schedule, position, input->bytes); position += PAIR_SEGMENT) {
        int64_t bytes = minimum(PAIR_SEGMENT, input->bytes - position);
        char *given = slot_between(schedule, rank, 1 - rank, is_transposed);
        payload_read(input, position, given, bytes);
        if (packed)
            copy_user_data(packed, given, bytes);
        if (!barrier_before_results(schedule, position, input->bytes))
            break;
        const char *own = packed ? packed : input->address + position;
        const char *other = slot_between(schedule, 1 - rank, rank, is_transposed);
        char *result = packed ? packed : output->address + position;
        schedule_combine(schedule, rank == 0 ? own : other, rank == 0 ? other : own, result,
                         bytes / schedule->datatype->size);
        if (packed)
            payload_write(output, position, packed, bytes);
        is_transposed = !is_transposed;
    }
    store_orientation(schedule, is_transposed);
    barrier_after_results(schedule);
}

void staging_buffer_allreduce(struct schedule *schedule, const char *input, char *output, int64_t count)
{
    ASSERT(shared_region_can_reduce(schedule));
    struct payload given = vector_payload(schedule, input, count);
    struct payload result = vector_payload(schedule, output, count);
    int64_t segment = slot_bytes(schedule->team) * schedule->team->size;
    schedule->datatype = schedule->datatype->basic;
    if (schedule->team->size == 2) {
        allreduce_in_pair(schedule, &given, &result);
        return;
    }
    for (int64_t position = 0; has_segment_at(schedule, position, given.bytes); position += segment)
        allreduce_segment(schedule, &given, &result, position, minimum(segment, given.bytes - position));
}
