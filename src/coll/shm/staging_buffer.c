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
    int64_t lengths[MEMBER_LIMIT]; /* of the vector, as each member sees it; negative if it is on a GPU */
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

/* One collective's pass through the buffer. */
struct pass {
    struct schedule *schedule;
    int64_t bytes;
    bool is_on_gpu;     /* this member's data */
    bool is_any_on_gpu; /* known after the first barrier */
};

static bool goes_on(const struct pass *pass)
{
    return !pass->schedule->error && !pass->is_any_on_gpu;
}

/* At the first segment it also compares the members' vectors, so that all stop together on a mismatch, or if
 * one is on a GPU. */
static bool barrier_before_results(struct pass *pass, int64_t position)
{
    struct schedule *schedule = pass->schedule;
    int64_t *lengths = staging_buffer_of(schedule)->lengths;
    if (position == 0)
        lengths[schedule->team->rank] = pass->is_on_gpu ? -pass->bytes : pass->bytes;
    schedule_barrier(schedule, schedule->team);
    for (int rank = 0; position == 0 && rank < schedule->team->size && !schedule->error; rank++) {
        int64_t length = lengths[rank] < 0 ? -lengths[rank] : lengths[rank];
        pass->is_any_on_gpu |= lengths[rank] < 0;
        if (length != pass->bytes)
            schedule->error = fail(length > pass->bytes ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME,
                                   "rank %d of %s gave %" PRId64 " bytes where this rank gave %" PRId64
                                   "; the ranks disagree on a count or a datatype",
                                   rank, comm_name(schedule->team->comm), length, pass->bytes);
    }
    return goes_on(pass);
}

static bool barrier_after_results(struct pass *pass)
{
    schedule_barrier(pass->schedule, pass->schedule->team);
    return goes_on(pass);
}

/* A member that has failed still runs the first segment, whose barriers pass the failure to the others. */
static bool has_segment_at(const struct pass *pass, int64_t position)
{
    return position == 0 || (position < pass->bytes && goes_on(pass));
}

static bool has_ended(const struct pass *pass)
{
    return pass->schedule->error || !pass->is_any_on_gpu;
}

bool staging_buffer_broadcast(struct schedule *schedule, int root, const struct payload *data)
{
    struct pass *pass = &(struct pass){schedule, data->bytes, .is_on_gpu = data->kind};
    struct staging_buffer *staging = staging_buffer_of(schedule);
    bool is_root = schedule->team->rank == root;
    for (int64_t position = 0, bytes; has_segment_at(pass, position); position += bytes) {
        bytes = minimum(data->bytes - position, slot_bytes(schedule->team) * schedule->team->size);
        if (barrier_before_results(pass, position) && is_root)
            write_in_pieces(staging->rows, data, position, bytes);
        if (barrier_after_results(pass) && !is_root)
            payload_write(data, position, staging->rows, bytes);
    }
    return has_ended(pass);
}

/* Call it between two barriers of a vector, since members read the orientation before the first. */
static void store_orientation(struct schedule *schedule, bool is_transposed)
{
    if (schedule->team->rank == 0 && !schedule->error)
        staging_buffer_of(schedule)->is_transposed = is_transposed;
}

/* Each member reduces one part of the segment. Parts are whole cache lines, but for the last. */
static void allreduce_segment(struct pass *pass, const struct payload *input, const struct payload *output,
                              int64_t position, int64_t bytes)
{
    struct schedule *schedule = pass->schedule;
    const struct team *team = schedule->team;
    struct staging_buffer *staging = staging_buffer_of(schedule);
    bool is_transposed = staging->is_transposed;
    int64_t part = round_up(bytes, (int64_t)team->size * CACHE_LINE) / team->size;
    for (int member = 0; member < team->size && member * part < bytes && !pass->is_on_gpu; member++)
        if (member != team->rank || input->layout)
            payload_read(input, position + member * part,
                         slot_between(schedule, team->rank, member, is_transposed),
                         minimum(part, bytes - member * part));
    int64_t start = team->rank * part;
    if (barrier_before_results(pass, position) && start < bytes) {
        struct operands operands = {.team = team,
                                    .slots = slot_between(schedule, 0, team->rank, is_transposed),
                                    .stride = slot_bytes(team) * (is_transposed ? team->size : 1),
                                    .count = minimum(part, bytes - start) / schedule->datatype->size};
        operands.own = input->layout ? slot_of(&operands, team->rank) : input->address + position + start;
        combine_operands(schedule, &operands, staging->rows + start);
    }
    store_orientation(schedule, !is_transposed);
    if (barrier_after_results(pass))
        payload_write(output, position, staging->rows, bytes);
}

/* Two members each reduce the whole vector, which moves no more data between them than sharing the work
 * would, and copies less. Each overwrites only what it has read itself, so a segment needs one barrier. */
static void allreduce_in_pair(struct pass *pass, const struct payload *input, const struct payload *output)
{
    struct schedule *schedule = pass->schedule;
    int rank = schedule->team->rank;
    bool is_transposed = staging_buffer_of(schedule)->is_transposed;
    char *packed = input->layout ? schedule_scratch(schedule, PAIR_SEGMENT) : NULL;
    for (int64_t position = 0; has_segment_at(pass, position); position += PAIR_SEGMENT) {
        int64_t bytes = minimum(PAIR_SEGMENT, input->bytes - position);
        char *given = slot_between(schedule, rank, 1 - rank, is_transposed);
        if (!pass->is_on_gpu)
            payload_read(input, position, given, bytes);
        if (packed)
            copy_user_data(packed, given, bytes);
        if (!barrier_before_results(pass, position))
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
    barrier_after_results(pass);
}

bool staging_buffer_allreduce(struct schedule *schedule, const char *input, char *output, int64_t count)
{
    ASSERT(shared_region_can_reduce(schedule));
    struct payload given = vector_payload(schedule, input, count);
    struct payload result = vector_payload(schedule, output, count);
    int64_t segment = slot_bytes(schedule->team) * schedule->team->size;
    struct pass *pass = &(struct pass){schedule, given.bytes, .is_on_gpu = given.kind || result.kind};
    struct datatype *datatype = schedule->datatype;
    schedule->datatype = datatype->basic;
    if (schedule->team->size == 2)
        allreduce_in_pair(pass, &given, &result);
    for (int64_t position = 0; schedule->team->size > 2 && has_segment_at(pass, position);
         position += segment)
        allreduce_segment(pass, &given, &result, position, minimum(segment, given.bytes - position));
    schedule->datatype = datatype;
    return has_ended(pass);
}
