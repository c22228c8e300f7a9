/* Compares every collective with a naive model: each algorithm, in each form, on communicators of every size
 * up to the world's and on intercommunicators, with random counts, roots, datatypes and operations.
 *
 * run: 1 2 9
 * run: 9 DUNLIN_ALGORITHMS=barrier-dissemination,bcast-binomial,gather-tree,scatter-tree,allgather-bruck
 * run: 9 DUNLIN_ALGORITHMS=bcast-bushy,alltoall-bruck,reduce-flat,allreduce-doubling,reduce-scatter-direct
 * run: 9 DUNLIN_ALGORITHMS=bcast-split,allgather-ring,reduce-tree,allreduce-halving,scan-chain
 * run: 9 DUNLIN_ALGORITHMS=barrier-tree,allgather-flat,reduce-split,allreduce-rooted,reduce-scatter-rooted
 * run: 9 DUNLIN_ALGORITHMS=bcast-wide,allgather-direct,allreduce-split,scan-doubling
 * run: 2 9 DUNLIN_ALGORITHMS=bcast-staged,allreduce-staged
 * run: 2 9 DUNLIN_ALGORITHMS=barrier-meeting,allreduce-meeting
 * run: 8 DUNLIN_ALGORITHMS=pretend-hosts
 * run: 8 DUNLIN_ALGORITHMS=pretend-interleaved-hosts,bcast-split,reduce-split,allreduce-halving
 */
#include "forms.h"
#include "model.h"

enum { ROUNDS = 2 * FORMS, GROUP_STRIDE = 100, LONG_PAIRS = 5000, HUGE_PAIRS = 600000 };

/* One call. `shared` gives the same numbers on every rank, and `private` does not. */
static struct trial {
    MPI_Comm comm;
    bool is_inter;
    int rank, size, targets;
    int first, first_target; /* make ranks into sources, which differ between two groups */
    uint64_t shared, private;
    enum form form;
    bool is_irregular, is_in_place;
    int pairs;
    uint64_t salt;
    int root; /* as the call takes it */
    bool is_root, is_leaf;
    int root_source;
} trial;

static MPI_Op compose_op, add_op;

static void *or_in_place(void *address, bool is_allowed)
{
    return trial.is_in_place && is_allowed ? MPI_IN_PLACE : address;
}

/* The size of the block between two sources, in either direction if it is in place. */
static int pairs_between(int from, int to)
{
    uint64_t state = trial.salt + (uint64_t)(trial.is_in_place ? from * to + from + to : from * 1000 + to);
    if (!trial.is_irregular)
        return trial.pairs;
    return random_below(&state, 4) == 0 ? 0 : random_below(&state, trial.pairs + 1);
}

static const struct shape *any_shape(void)
{
    return &shapes[random_below(&trial.private, SHAPES)];
}

static struct area own_block(void)
{
    int source = trial.first + trial.rank;
    return area_create(any_shape(), 1, (int[]){pairs_between(source, source)}, false);
}

static struct area all_blocks(void)
{
    int pairs[RANK_LIMIT];
    for (int i = 0; i < trial.targets; i++)
        pairs[i] = pairs_between(trial.first_target + i, trial.first_target + i);
    return area_create(any_shape(), trial.targets, pairs, trial.is_irregular);
}

static void check_areas(const char *name, struct area *one, struct area *other)
{
    for (int run = 0; run < (trial.form == PERSISTENT ? 2 : 1); run++) {
        if (trial.form == PERSISTENT)
            MPI_Start(&form_request);
        if (trial.form != BLOCKING)
            MPI_Wait(&form_request, MPI_STATUS_IGNORE);
        bool is_right = area_check(one) && area_check(other);
        if (!is_right)
            fprintf(stderr, "%s: rank %d of %d, inter %d, form %d, irregular %d, in place %d, %d pairs\n",
                    name, trial.rank, trial.size, trial.is_inter, trial.form, trial.is_irregular,
                    trial.is_in_place, trial.pairs);
        CHECK(is_right);
    }
    if (trial.form == PERSISTENT)
        MPI_Request_free(&form_request);
    free(one->memory);
    free(other->memory);
}

#define START(...) START_FORM(trial.form, __VA_ARGS__, trial.comm)
#define BLOCK(area) (area).counts[0], (area).datatype
#define BLOCKS(area) (area).counts, (area).displacements, (area).datatype
#define TYPED_BLOCKS(area) (area).counts, (area).byte_displacements, (area).datatypes

static void try_broadcast(void)
{
    trial.is_irregular = false;
    struct area data = own_block(), unused = own_block();
    if (trial.is_root)
        area_give(&data, 0, trial.root_source);
    if (trial.is_leaf)
        area_expect(&data, 0, trial.root_source);
    START(Bcast, bcast, data.address, BLOCK(data), trial.root);
    check_areas("bcast", &data, &unused);
}

static void try_gather(void)
{
    struct area own = own_block(), all = all_blocks();
    area_give(&own, 0, trial.first + trial.rank);
    for (int i = 0; trial.is_root && i < trial.targets; i++)
        (trial.is_in_place && i == trial.rank ? area_give : area_expect)(&all, i, trial.first_target + i);
    void *input = or_in_place(own.address, trial.is_root);
    if (trial.is_irregular)
        START(Gatherv, gatherv, input, BLOCK(own), all.address, BLOCKS(all), trial.root);
    else
        START(Gather, gather, input, BLOCK(own), all.address, BLOCK(all), trial.root);
    check_areas("gather", &own, &all);
}

static void try_scatter(void)
{
    struct area own = own_block(), all = all_blocks();
    for (int i = 0; trial.is_root && i < trial.targets; i++)
        area_give(&all, i, trial.first_target + i);
    void *output = or_in_place(own.address, trial.is_root);
    if (trial.is_leaf && output != MPI_IN_PLACE)
        area_expect(&own, 0, trial.first + trial.rank);
    if (trial.is_irregular)
        START(Scatterv, scatterv, all.address, BLOCKS(all), output, BLOCK(own), trial.root);
    else
        START(Scatter, scatter, all.address, BLOCK(all), output, BLOCK(own), trial.root);
    check_areas("scatter", &own, &all);
}

static void try_allgather(void)
{
    struct area own = own_block(), all = all_blocks();
    area_give(&own, 0, trial.first + trial.rank);
    for (int i = 0; i < trial.targets; i++)
        (trial.is_in_place && i == trial.rank ? area_give : area_expect)(&all, i, trial.first_target + i);
    void *input = or_in_place(own.address, true);
    if (trial.is_irregular)
        START(Allgatherv, allgatherv, input, BLOCK(own), all.address, BLOCKS(all));
    else
        START(Allgather, allgather, input, BLOCK(own), all.address, BLOCK(all));
    check_areas("allgather", &own, &all);
}

static void try_alltoall(void)
{
    int source = trial.first + trial.rank, sent[RANK_LIMIT], received[RANK_LIMIT];
    for (int i = 0; i < trial.targets; i++) {
        sent[i] = pairs_between(source, trial.first_target + i);
        received[i] = pairs_between(trial.first_target + i, source);
    }
    struct area out = area_create(any_shape(), trial.targets, sent, trial.is_irregular);
    struct area in = area_create(any_shape(), trial.targets, received, trial.is_irregular);
    for (int i = 0; i < trial.targets; i++) {
        area_give(trial.is_in_place ? &in : &out, i, source * RANK_LIMIT + i);
        area_expect(&in, i, (trial.first_target + i) * RANK_LIMIT + trial.rank);
    }
    void *input = or_in_place(out.address, true);
    if (!trial.is_irregular)
        START(Alltoall, alltoall, input, BLOCK(out), in.address, BLOCK(in));
    else if (trial.salt % 2)
        START(Alltoallv, alltoallv, input, BLOCKS(out), in.address, BLOCKS(in));
    else
        START(Alltoallw, alltoallw, input, TYPED_BLOCKS(out), in.address, TYPED_BLOCKS(in));
    check_areas("alltoall", &out, &in);
}

/* A pair is the map x -> ax + b, and maps do not commute. */
static void apply(MPI_Op op, const uint32_t left[2], uint32_t right[2])
{
    right[1] = op == compose_op ? right[0] * left[1] + right[1] : left[1] + right[1];
    right[0] = op == compose_op ? right[0] * left[0] : left[0] + right[0];
}

static void apply_to_vectors(MPI_Op op, const uint32_t *left, uint32_t *right, int count,
                             MPI_Datatype datatype)
{
    const struct shape *shape = shapes;
    while (shape->datatype != datatype)
        shape++;
    for (int64_t word = 0; word < 2L * count; word += 2) {
        int64_t first = shape_offset(shape, word), second = shape_offset(shape, word + 1);
        uint32_t result[2] = {right[first], right[second]};
        apply(op, (uint32_t[]){left[first], left[second]}, result);
        right[first] = result[0];
        right[second] = result[1];
    }
}

static void compose(void *left, void *right, int *count, MPI_Datatype *datatype)
{
    apply_to_vectors(compose_op, left, right, *count, *datatype);
}

static void add(void *left, void *right, int *count, MPI_Datatype *datatype)
{
    apply_to_vectors(add_op, left, right, *count, *datatype);
}

struct reduction {
    MPI_Op op;
    struct area in, out;
    void *input;
    int count;
};

static struct reduction reduction_create(int pairs, bool may_be_in_place)
{
    const struct shape *shape =
        &shapes[random_below(&trial.shared, 3) ? random_below(&trial.shared, SHAPES) : PLAIN];
    MPI_Op op = random_below(&trial.shared, 3) ? compose_op : add_op;
    struct reduction reduction = {.op = shape->words == 1 ? MPI_SUM : op,
                                  .in = area_create(shape, 1, &pairs, false),
                                  .out = area_create(shape, 1, &pairs, false)};
    reduction.input = or_in_place(reduction.in.address, may_be_in_place);
    reduction.count = reduction.in.counts[0];
    area_give(reduction.input == MPI_IN_PLACE ? &reduction.out : &reduction.in, 0, trial.first + trial.rank);
    return reduction;
}

/* The output starts with what the first `ranks` targets' inputs reduce to, from one of their pairs on. */
static void expect_reduction(struct reduction *reduction, int ranks, int first_pair, int pairs)
{
    for (int64_t word = 0; word < 2L * pairs && ranks > 0; word += 2) {
        uint32_t sum[2];
        for (int i = ranks - 1; i >= 0; i--) {
            int64_t position = 2L * first_pair + word;
            uint32_t value[2] = {word_of(trial.first_target + i, position),
                                 word_of(trial.first_target + i, position + 1)};
            if (i == ranks - 1)
                memcpy(sum, value, sizeof sum);
            else
                apply(reduction->op, value, sum);
        }
        reduction->out.expected[area_index(&reduction->out, 0, word)] = sum[0];
        reduction->out.expected[area_index(&reduction->out, 0, word + 1)] = sum[1];
    }
}

#define OPERANDS(reduction, count)                                                                           \
    (reduction).input, (reduction).out.address, count, (reduction).in.datatype, (reduction).op

static void try_reduce(void)
{
    struct reduction reduction = reduction_create(trial.pairs, trial.is_root);
    expect_reduction(&reduction, trial.is_root ? trial.targets : 0, 0, trial.pairs);
    START(Reduce, reduce, OPERANDS(reduction, reduction.count), trial.root);
    check_areas("reduce", &reduction.in, &reduction.out);
}

static void try_allreduce(void)
{
    struct reduction reduction = reduction_create(trial.pairs, true);
    expect_reduction(&reduction, trial.targets, 0, trial.pairs);
    START(Allreduce, allreduce, OPERANDS(reduction, reduction.count));
    check_areas("allreduce", &reduction.in, &reduction.out);
}

/* Both groups of an intercommunicator must have the same total. */
static void try_reduce_scatter(void)
{
    int total = trial.is_inter ? trial.pairs / 8 * trial.size * trial.targets : trial.pairs * trial.size;
    int starts[RANK_LIMIT + 1] = {0}, counts[RANK_LIMIT];
    for (int i = 1; i <= trial.size; i++) {
        starts[i] = total / trial.size * i;
        if (trial.is_irregular && i < trial.size)
            starts[i] = starts[i - 1] + pairs_between(i, i) % (starts[i] - starts[i - 1] + 1);
    }
    struct reduction reduction = reduction_create(total, true);
    for (int i = 0; i < trial.size; i++)
        counts[i] = 2 * (starts[i + 1] - starts[i]) / reduction.in.shape->words;
    expect_reduction(&reduction, trial.targets, starts[trial.rank],
                     starts[trial.rank + 1] - starts[trial.rank]);
    if (trial.is_irregular)
        START(Reduce_scatter, reduce_scatter, OPERANDS(reduction, counts));
    else
        START(Reduce_scatter_block, reduce_scatter_block, OPERANDS(reduction, counts[0]));
    check_areas("reduce_scatter", &reduction.in, &reduction.out);
}

static void try_scan(void)
{
    if (trial.is_inter)
        return;
    struct reduction reduction = reduction_create(trial.pairs, true);
    expect_reduction(&reduction, trial.rank + trial.is_irregular, 0, trial.pairs);
    if (trial.is_irregular)
        START(Scan, scan, OPERANDS(reduction, reduction.count));
    else
        START(Exscan, exscan, OPERANDS(reduction, reduction.count));
    check_areas("scan", &reduction.in, &reduction.out);
}

/* The root enters only once a message to each rank was matched, so whoever is past the barrier can no longer
 * cancel that receive. */
static void try_barrier(void)
{
    MPI_Request request;
    if (trial.is_leaf)
        MPI_Irecv(NULL, 0, MPI_BYTE, trial.root, 0, trial.comm, &request);
    for (int i = 0; trial.is_root && i < trial.targets; i++)
        MPI_Ssend(NULL, 0, MPI_BYTE, i, 0, trial.comm);
    RUN_FORM(trial.form, Barrier, barrier, trial.comm);
    if (!trial.is_leaf)
        return;
    MPI_Status status;
    int is_cancelled;
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    CHECK(!is_cancelled);
}

/* Sums whose bits depend on their bracketing agree between ranks, counts and kinds of reduction. */
static void try_floating_point(void)
{
    enum { SHORT = 16 };
    if (trial.is_inter)
        return;
    size_t count = trial.pairs + SHORT;
    double *values = test_allocate(3 * count * sizeof *values), *sums = values + count,
           *others = sums + count;
    for (size_t i = 0; i < count; i++)
        values[i] =
            (random_below(&trial.private, 2000) - 1000.0) / (1 + random_below(&trial.private, 100000));
    RUN_FORM(trial.form, Allreduce, allreduce, values, sums, count, MPI_DOUBLE, MPI_SUM, trial.comm);
    MPI_Reduce(values, others, (int)count, MPI_DOUBLE, MPI_SUM, trial.root, trial.comm);
    MPI_Bcast(others, (int)count, MPI_DOUBLE, trial.root, trial.comm);
    MPI_Allreduce(values, others, SHORT, MPI_DOUBLE, MPI_SUM, trial.comm);
    CHECK(memcmp((char *)sums, (char *)others, count * sizeof *sums) == 0);
    free(values);
}

static void draw_root(void)
{
    int draw = random_below(&trial.shared, 1 << 20);
    bool is_here = !trial.is_inter || (trial.first > trial.first_target) == random_below(&trial.shared, 2);
    trial.root = draw % (is_here ? trial.size : trial.targets);
    trial.root_source = trial.root + (is_here ? trial.first : trial.first_target);
    trial.is_root = is_here && trial.root == trial.rank;
    trial.is_leaf = !trial.is_inter || !is_here;
    if (!trial.is_leaf)
        trial.root = trial.is_root ? MPI_ROOT : MPI_PROC_NULL;
}

static void try_each(enum form form, int least_pairs, int most_pairs)
{
    static void (*const tries[])(void) = {try_barrier,        try_broadcast, try_gather,        try_scatter,
                                          try_allgather,      try_alltoall,  try_reduce,        try_allreduce,
                                          try_reduce_scatter, try_scan,      try_floating_point};
    for (int i = 0; i < LENGTH_OF(tries); i++) {
        trial.form = form;
        trial.is_irregular = random_below(&trial.shared, 2);
        trial.is_in_place = random_below(&trial.shared, 2) && !trial.is_inter;
        trial.pairs = least_pairs + random_below(&trial.shared, most_pairs - least_pairs + 1);
        trial.salt = random_next(&trial.shared);
        draw_root();
        tries[i]();
    }
}

/* `side` tells the groups of an intercommunicator apart. Frees the communicator. */
static void try_communicator(MPI_Comm comm, int side, uint64_t seed)
{
    int is_inter;
    MPI_Comm_test_inter(comm, &is_inter);
    trial =
        (struct trial){.comm = comm, .is_inter = is_inter, .shared = seed, .private = seed + world_rank + 1};
    MPI_Comm_rank(comm, &trial.rank);
    MPI_Comm_size(comm, &trial.size);
    (is_inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &trial.targets);
    trial.first = side * GROUP_STRIDE;
    trial.first_target = is_inter ? GROUP_STRIDE - trial.first : trial.first;
    for (int round = 0; round < ROUNDS; round++)
        try_each(round % FORMS, 0, round < FORMS ? 10 : 300);
    try_each(random_below(&trial.shared, FORMS), LONG_PAIRS / 2, LONG_PAIRS);
    if (world_size == 2 && trial.size == 2)
        try_each(random_below(&trial.shared, FORMS), HUGE_PAIRS, HUGE_PAIRS);
    MPI_Comm_free(&comm);
}

int main(void)
{
    test_start();
    CHECK(world_size <= RANK_LIMIT);
    shapes_create();
    MPI_Op_create(compose, false, &compose_op);
    MPI_Op_create(add, true, &add_op);
    uint64_t state = test_seed();
    for (int cut = 0; cut <= world_size / 2; cut++) {
        uint64_t seed = random_next(&state), shuffle = seed + world_rank;
        int side = world_rank < cut;
        MPI_Comm group, inter;
        MPI_Comm_split(MPI_COMM_WORLD, side,
                       world_rank == 0 || world_rank == cut ? -1 : random_below(&shuffle, 100), &group);
        if (cut > 0) {
            MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, side ? cut : 0, 0, &inter);
            try_communicator(inter, side, seed);
        }
        try_communicator(group, side, seed + 1);
    }
    MPI_Op_free(&compose_op);
    MPI_Op_free(&add_op);
    shapes_free();
    return test_end();
}
