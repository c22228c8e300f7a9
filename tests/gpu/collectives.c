/* Each collective gives on a GPU what it gives on the host, in all three forms, whatever memory each rank
 * has.
 *
 * run: 2 5
 * run: 2 5 DUNLIN_TRANSPORTS=tcp
 */
#include "device.h"

enum { MOST_RANKS = 16, LONG = 18000 };
enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };
enum collective {
    BCAST,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLTOALL,
    ALLTOALLV,
    NEIGHBOR,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    SCAN,
    EXSCAN,
    COLLECTIVES
};

struct call {
    enum collective collective;
    enum form form;
    bool is_in_place;
    int count;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Comm comm;
};

#define IN_FORM(name, nonblocking, ...)                                                                      \
    (call->form == BLOCKING      ? MPI_##name(__VA_ARGS__, call->comm)                                       \
     : call->form == NONBLOCKING ? MPI_##nonblocking(__VA_ARGS__, call->comm, request)                       \
                                 : MPI_##name##_init(__VA_ARGS__, call->comm, MPI_INFO_NULL, request))

static int begin(const struct call *call, const void *input, void *output, MPI_Request *request)
{
    static int counts[MOST_RANKS], starts[MOST_RANKS];
    const void *in = call->is_in_place ? MPI_IN_PLACE : input;
    int count = call->count;
    MPI_Datatype type = call->type;
    for (int rank = 0; rank < world_size; rank++) {
        counts[rank] = count;
        starts[rank] = (world_size - 1 - rank) * count;
    }
    switch (call->collective) {
    case BCAST:
        return IN_FORM(Bcast, Ibcast, output, count, type, 1);
    case GATHER:
        return IN_FORM(Gather, Igather, input, count, type, output, count, type, 1);
    case SCATTER:
        return IN_FORM(Scatterv, Iscatterv, input, counts, starts, type, output, count, type, 1);
    case ALLGATHER:
        return IN_FORM(Allgather, Iallgather, in, count, type, output, count, type);
    case ALLTOALL:
        return IN_FORM(Alltoall, Ialltoall, in, count, type, output, count, type);
    case ALLTOALLV:
        return IN_FORM(Alltoallv, Ialltoallv, in, counts, starts, type, output, counts, starts, type);
    case NEIGHBOR:
        return IN_FORM(Neighbor_alltoall, Ineighbor_alltoall, input, count, type, output, count, type);
    case REDUCE:
        return IN_FORM(Reduce, Ireduce, world_rank == 1 ? in : input, output, count, type, call->op, 1);
    case ALLREDUCE:
        return IN_FORM(Allreduce, Iallreduce, in, output, count, type, call->op);
    case REDUCE_SCATTER:
        return IN_FORM(Reduce_scatter, Ireduce_scatter, in, output, counts, type, call->op);
    case SCAN:
        return IN_FORM(Scan, Iscan, in, output, count, type, call->op);
    default:
        return IN_FORM(Exscan, Iexscan, in, output, count, type, call->op);
    }
}

/* The default stream is still filling a buffer when the call starts, if CUDA knows that buffer. */
static void start_filling(char *buffer, const void *values, size_t bytes)
{
    unsigned type;
    CHECK_CUDA(
        cuMemcpyAsync(address_on_device(buffer), address_on_device(values), bytes, CUDA_LEGACY_STREAM));
    if (cuPointerGetAttribute(&type, CUDA_POINTER_MEMORY_TYPE, address_on_device(buffer)) != CUDA_OK)
        CHECK_CUDA(cuStreamSynchronize(CUDA_LEGACY_STREAM));
}

static void run(const struct call *call, const void *values, size_t bytes, char *input, char *output)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (call->form == PERSISTENT)
        begin(call, input, output, &request);
    start_filling(input, values, bytes);
    start_filling(output, values, bytes);
    if (call->form == PERSISTENT)
        MPI_Start(&request);
    else
        begin(call, input, output, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (call->form == PERSISTENT)
        MPI_Request_free(&request);
    CHECK_CUDA(cuStreamSynchronize(CUDA_LEGACY_STREAM));
}

/* In place, a reduce-scatter may leave anything after its result. */
static void test_call(const struct call *call, enum allocator sending, enum allocator receiving)
{
    MPI_Aint lower, extent;
    MPI_Type_get_extent(call->type, &lower, &extent);
    size_t bytes = (size_t)call->count * world_size * extent;
    float *host = test_allocate(bytes);
    for (size_t i = 0; i < bytes / sizeof(float); i++)
        host[i] = 1.0F / (float)(1 + i % 1000 + world_rank);
    char *values = device_duplicate(FROM_DEVICE, host, bytes);
    char *input = device_allocate(sending, bytes);
    char *output = device_allocate(receiving, bytes);
    char *expected = test_allocate(bytes);
    run(call, values, bytes, (char *)host, expected);
    run(call, values, bytes, input, output);
    CHECK_DEVICE_EQUAL(output, expected, call->collective == REDUCE_SCATTER ? bytes / world_size : bytes);
    device_free(FROM_DEVICE, values);
    device_free(sending, input);
    device_free(receiving, output);
    free(expected);
    free(host);
}

/* It does not commute, and would fault on a device's memory. */
static void subtract(void *in, void *inout, int *count, MPI_Datatype *type)
{
    ptrdiff_t stride = *type == MPI_FLOAT ? 1 : 2;
    for (int i = 0; i < *count; i++)
        ((float *)inout)[i * stride] -= ((float *)in)[i * stride] / 2;
}

/* Also once the communicator has a staging buffer, a long allreduce stays on the devices. */
static void test_allreduce_avoids_the_host(void)
{
    enum { COUNT = 200000 };
    void *vector = device_allocate(FROM_DEVICE, COUNT * sizeof(int));
    device_fill(vector, 0, COUNT * sizeof(int));
    int64_t through_host = stand_in_count(STAND_IN_HOST_BYTES);
    for (int round = 0; round < 4; round++)
        MPI_Allreduce(MPI_IN_PLACE, vector, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(stand_in_count(STAND_IN_HOST_BYTES), through_host);
    device_free(FROM_DEVICE, vector);
}

int main(void)
{
    static const int counts[] = {1, 700, LONG};
    MPI_Comm ring;
    MPI_Datatype spaced;
    MPI_Op users;
    test_start();
    CHECK(world_size >= 2 && world_size <= MOST_RANKS);
    device_start(world_rank);
    uint64_t common = test_seed();
    uint64_t own = common + 1 + world_rank;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, &(int){true}, false, &ring);
    MPI_Type_create_resized(MPI_FLOAT, 0, 2 * sizeof(float), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Op_create(subtract, false, &users);
    for (int turn = 0; turn < COLLECTIVES * FORMS * LENGTH_OF(counts); turn++) {
        struct call call = {turn % COLLECTIVES, turn / COLLECTIVES % FORMS,
                            .count = counts[turn / COLLECTIVES / FORMS], .comm = ring};
        /* With more ranks, each form of a collective has one length. */
        if (world_size > 2 &&
            call.count != counts[(call.collective + call.form + test_seed()) % LENGTH_OF(counts)])
            continue;
        call.is_in_place = random_below(&common, 3) == 0;
        call.type = random_below(&common, 3) ? MPI_FLOAT : spaced;
        call.op = random_below(&common, 3) ? MPI_SUM : users;
        enum allocator sending = random_below(&own, 2) ? FROM_DEVICE : random_below(&own, ALLOCATORS);
        test_call(&call, sending, random_below(&own, 2) ? FROM_DEVICE : random_below(&own, ALLOCATORS));
    }
    if (has_stand_in() && all_share_memory())
        test_allreduce_avoids_the_host();
    MPI_Op_free(&users);
    MPI_Type_free(&spaced);
    MPI_Comm_free(&ring);
    return test_end();
}
