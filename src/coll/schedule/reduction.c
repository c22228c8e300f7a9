#include "coll/schedule/reduction.h"
#include "datatype/gpu_reduce.h"
#include "memory/gpu.h"

enum { ROUND_BYTES = 2 * MIB, MIN_SEGMENT = 16 * KIB, LONGEST_ON_HOST = KIB };

int check_any_reduction(struct reduction *reduction, bool may_be_in_place)
{
    struct datatype *datatype = reduction->datatype;
    bool is_in_place = may_be_in_place && reduction->input == MPI_IN_PLACE;
    if (is_in_place)
        reduction->input = reduction->output;
    struct buffer input = {(char *)reduction->input, reduction->input_count, NULL};
    struct buffer output = {reduction->output, reduction->output_count, NULL};
    int error = check_buffer(&input, datatype, is_in_place ? "recvbuf" : "sendbuf", "datatype");
    if (!error)
        error = check_buffer(&output, datatype, "recvbuf", "datatype");
    if (!error)
        error = check_op_applies(reduction->op, datatype);
    if (likely(error || is_in_place || input.address != output.address))
        return error;
    struct payload sent = payload_of(&input);
    struct payload received = payload_of(&output);
    return check_distinct(&sent, &received);
}

void vector_copy(struct schedule *schedule, char *to, const char *from, int64_t count)
{
    struct payload target = vector_payload(schedule, to, count);
    struct payload source = vector_payload(schedule, from, count);
    schedule_copy(schedule, &target, &source);
}

/* After a failure the schedule drains, as it does for the host's memory. */
static COLD char *scratch_on_gpu(struct schedule *schedule, int64_t bytes)
{
    char *memory = NULL;
    int error = scratch_take_on_gpu(&schedule->scratch, schedule->gpu, bytes, &memory);
    if (error) {
        char text[MPI_MAX_ERROR_STRING];
        const char *reason = error_reason(error, text);
        schedule_fail_for_memory(schedule);
        error_record(schedule->error, "no work space for a collective: %s", reason);
    }
    return memory;
}

/* Makes `number` vectors, `*stride` bytes apart. */
static char *vectors_create(struct schedule *schedule, int64_t count, int number, int64_t *stride)
{
    struct array_span span = datatype_array_span(schedule->datatype, count);
    *stride = span.bytes;
    char *memory = unlikely(schedule->gpu) ? scratch_on_gpu(schedule, span.bytes * number)
                                           : schedule_scratch(schedule, span.bytes * number);
    return address_add(memory, span.origin);
}

char *vector_create(struct schedule *schedule, int64_t count)
{
    int64_t stride;
    return vectors_create(schedule, count, 1, &stride);
}

/* In place, one vector serves for both. */
static void stage_on_host(struct schedule *schedule, struct reduction *reduction, const struct payload *input,
                          const struct payload *output)
{
    bool is_in_place = reduction->input == reduction->output;
    if (input->kind) {
        char *copy = vector_create(schedule, reduction->input_count);
        struct payload staged = vector_payload(schedule, copy, reduction->input_count);
        schedule_copy(schedule, &staged, input);
        reduction->input = copy;
    }
    if (output->kind) {
        reduction->output = is_in_place && input->kind ? (char *)reduction->input
                                                       : vector_create(schedule, reduction->output_count);
        schedule->is_staged = true;
        schedule->staged_output[0] = *output;
        schedule->staged_output[1] = vector_payload(schedule, reduction->output, reduction->output_count);
    }
}

/* For a short vector, two copies in all cost less than two and a launch in each round. */
void reduction_choose_memory(struct schedule *schedule, struct reduction *reduction)
{
    struct payload input =
        payload_of(&(struct buffer){(char *)reduction->input, reduction->input_count, reduction->datatype});
    struct payload output =
        payload_of(&(struct buffer){reduction->output, reduction->output_count, reduction->datatype});
    const struct memory_kind *kind = input.kind ? input.kind : output.kind;
    if (!kind)
        return;
    if (gpu_can_reduce(schedule->op, schedule->datatype) &&
        maximum(input.bytes, output.bytes) > LONGEST_ON_HOST && !kind->is_mixed)
        schedule->gpu = kind->gpu;
    else
        stage_on_host(schedule, reduction, &input, &output);
}

/* The first member of the right half of the bracket from `first` to `end`, which has at least two members. */
static int middle_of(struct bracketing bracketing, int first, int end)
{
    if (end - first == 2)
        return first + 1;
    int leaf = (leaf_of_member(bracketing, first) + leaf_of_member(bracketing, end)) / 2;
    return first_member_of_leaf(bracketing, leaf);
}

/* Returns where the value of a bracket is: in `result`, unless the bracket is one member. */
static const char *combine_bracket(struct schedule *schedule, const struct operands *operands, int first,
                                   int end, char *result)
{
    if (end - first == 1)
        return first == operands->team->rank ? operands->own : slot_of(operands, first);
    int middle = middle_of(bracketing_of(operands->team), first, end);
    const char *left = combine_bracket(schedule, operands, first, middle, slot_of(operands, middle - 1));
    const char *right = combine_bracket(schedule, operands, middle, end, slot_of(operands, end - 1));
    schedule_combine(schedule, left, right, result, operands->count);
    return result;
}

void combine_operands(struct schedule *schedule, const struct operands *operands, char *output)
{
    const char *value = combine_bracket(schedule, operands, 0, operands->team->size, output);
    vector_copy(schedule, output, value, operands->count);
}

static void receive_and_combine(struct schedule *schedule, const struct operands *operands, char *output)
{
    const struct team *team = operands->team;
    for (int distance = 1; distance < team->size; distance++) {
        int member = team_shift(team, team->rank, -distance);
        vector_receive(schedule, team, member, slot_of(operands, member), operands->count);
    }
    schedule_wait(schedule);
    combine_operands(schedule, operands, output);
}

void schedule_reduce_flat(struct schedule *schedule, const struct team *team, int root, const char *input,
                          char *output, int64_t count)
{
    if (team->rank != root) {
        vector_send(schedule, team, root, input, count);
        schedule_wait(schedule);
        return;
    }
    struct operands operands = {.team = team, .own = input, .count = count};
    operands.slots = vectors_create(schedule, count, team->size, &operands.stride);
    receive_and_combine(schedule, &operands, output);
}

struct buffer slice_of(const struct schedule *schedule, const struct blocks *slices, int member)
{
    bool is_regular = blocks_are_regular(slices);
    int64_t count = is_regular ? slices->count : numbers_get(slices->counts, member);
    int64_t start = is_regular ? member * count : numbers_get(slices->displacements, member);
    return (struct buffer){vector_at(schedule, slices->address, start), count, schedule->datatype};
}

/* The part of a member's slice from element `done` on, up to `limit` elements. */
static struct buffer segment_of(const struct schedule *schedule, const struct blocks *slices, int member,
                                int64_t done, int64_t limit)
{
    struct buffer slice = slice_of(schedule, slices, member);
    return (struct buffer){vector_at(schedule, slice.address, done), minimum(slice.count - done, limit),
                           slice.datatype};
}

/* Long slices go in segments, which keeps the slots small enough to stay in the cache. */
void schedule_reduce_slices(struct schedule *schedule, const struct team *team, const struct blocks *slices,
                            char *output)
{
    int64_t longest = 0;
    for (int member = 0; member < team->size; member++)
        longest = maximum(longest, slice_of(schedule, slices, member).count);
    int64_t limit = maximum(maximum(ROUND_BYTES / team->size, MIN_SEGMENT) / schedule->datatype->size, 1);
    struct operands operands = {.team = team};
    int64_t slot_count = segment_of(schedule, slices, team->rank, 0, limit).count;
    operands.slots = vectors_create(schedule, slot_count, team->size, &operands.stride);
    for (int64_t done = 0; done < longest; done += limit) {
        for (int distance = 1; distance < team->size; distance++) {
            int member = team_shift(team, team->rank, distance);
            struct buffer segment = segment_of(schedule, slices, member, done, limit);
            if (segment.count > 0)
                vector_send(schedule, team, member, segment.address, segment.count);
        }
        struct buffer own = segment_of(schedule, slices, team->rank, done, limit);
        operands.own = own.address;
        operands.count = own.count;
        if (own.count > 0)
            receive_and_combine(schedule, &operands, vector_at(schedule, output, done));
        else
            schedule_wait(schedule);
    }
}

struct reducer {
    const struct team *team;
    int root;
    int64_t count;
    const char *value;
    char *sum; /* where the value is kept once it is no longer the input */
    char *incoming;
};

/* The member that gets the value of a bracket. */
static int holder_of(const struct reducer *reducer, int first, int end)
{
    return first <= reducer->root && reducer->root < end ? reducer->root : first;
}

/* This member's part in reducing a bracket that contains it. True if it then holds the result. */
static bool reduce_bracket(struct schedule *schedule, struct reducer *reducer, int first, int end)
{
    if (end - first == 1)
        return true;
    const struct team *team = reducer->team;
    int middle = middle_of(bracketing_of(team), first, end);
    bool is_left = team->rank < middle;
    if (!(is_left ? reduce_bracket(schedule, reducer, first, middle)
                  : reduce_bracket(schedule, reducer, middle, end)))
        return false;
    int partner = is_left ? holder_of(reducer, middle, end) : holder_of(reducer, first, middle);
    if (holder_of(reducer, first, end) == partner) {
        vector_send(schedule, team, partner, reducer->value, reducer->count);
        schedule_wait(schedule);
        return false;
    }
    if (!reducer->incoming) {
        reducer->incoming = vector_create(schedule, reducer->count);
        if (team->rank != reducer->root)
            reducer->sum = vector_create(schedule, reducer->count);
    }
    vector_receive(schedule, team, partner, reducer->incoming, reducer->count);
    schedule_wait(schedule);
    schedule_combine(schedule, is_left ? reducer->value : reducer->incoming,
                     is_left ? reducer->incoming : reducer->value, reducer->sum, reducer->count);
    reducer->value = reducer->sum;
    return true;
}

void schedule_reduce_by_tree(struct schedule *schedule, const struct team *team, int root, const char *input,
                             char *output, int64_t count)
{
    struct reducer reducer = {.team = team, .root = root, .count = count, .value = input, .sum = output};
    if (reduce_bracket(schedule, &reducer, 0, team->size))
        vector_copy(schedule, output, reducer.value, count);
}
