/* Messages between all kinds of memory, in every mode, and the ways that they take.
 *
 * run: 2 5
 * run: 2 5 DUNLIN_TRANSPORTS=tcp
 */
#include "buffers.h"

enum { UNTOUCHED = 0xa5, STRIDE = 2, EAGER = 2000, LONG = 34000, SEVERAL_PARTS = 540000 };
enum mode { STANDARD, SYNCHRONOUS, BUFFERED, PERSISTENT, UNEXPECTED, PROBED, MODES };

static int next, previous;
static uint64_t state;

/* Three parts of a pipeline, or two if the ranks are many. */
static int longest(void)
{
    return world_size > 2 ? SEVERAL_PARTS / 2 : SEVERAL_PARTS;
}

/* `count` ints, `stride` apart. */
struct array {
    enum allocator allocator;
    int count;
    int stride;
    size_t bytes;
    int *memory;
    MPI_Datatype type;
};

/* With a key of zero, every byte is UNTOUCHED. */
static int *contents(const struct array *array, int key)
{
    int *values = memset(test_allocate(array->bytes), UNTOUCHED, array->bytes);
    for (int i = 0; key && i < array->count; i++)
        values[(size_t)i * array->stride] = key + i;
    return values;
}

static struct array array_create(enum allocator allocator, int count, int stride, int key)
{
    struct array array = {allocator, count, stride, (size_t)count * stride * sizeof(int) + 8, NULL, 0};
    int *values = contents(&array, key);
    array.memory = device_duplicate(allocator, values, array.bytes);
    free(values);
    MPI_Type_vector(count, 1, stride, MPI_INT, &array.type);
    MPI_Type_commit(&array.type);
    return array;
}

static void check_and_free(struct array *array, int key)
{
    int *expected = contents(array, key);
    CHECK_DEVICE_EQUAL(array->memory, expected, array->bytes);
    free(expected);
    device_free(array->allocator, array->memory);
    MPI_Type_free(&array->type);
}

static void exchange(enum mode mode, const struct array *from, const struct array *to)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Message message;
    if (mode == PERSISTENT) {
        MPI_Recv_init(to->memory, 1, to->type, previous, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Send_init(from->memory, 1, from->type, next, 0, MPI_COMM_WORLD, &requests[1]);
        for (int round = 0; round < 2; round++) {
            MPI_Startall(2, requests);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        }
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        return;
    }
    if (mode < UNEXPECTED)
        MPI_Irecv(to->memory, 1, to->type, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &requests[0]);
    (mode == SYNCHRONOUS ? MPI_Issend
     : mode == BUFFERED  ? MPI_Ibsend
                         : MPI_Isend)(from->memory, 1, from->type, next, 0, MPI_COMM_WORLD, &requests[1]);
    if (mode == UNEXPECTED) {
        MPI_Probe(previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(to->memory, 1, to->type, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (mode == PROBED) {
        MPI_Mprobe(previous, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(to->memory, 1, to->type, &message, MPI_STATUS_IGNORE);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* Each round frees its buffers, so later ones have the same addresses and other contents. */
static void test_exchange(enum mode mode, enum allocator sending, enum allocator receiving, int count)
{
    static int key;
    key += 100;
    struct array from = array_create(sending, count, random_below(&state, 2) ? STRIDE : 1, key + world_rank);
    struct array to = array_create(receiving, count, random_below(&state, 2) ? STRIDE : 1, 0);
    exchange(mode, &from, &to);
    check_and_free(&from, key + world_rank);
    check_and_free(&to, key + previous);
}

static void test_all_kinds(void)
{
    static const int counts[] = {1, EAGER, LONG};
    int turn = 0;
    for (enum allocator sending = 0; sending < ALLOCATORS; sending++)
        for (enum allocator receiving = 0; receiving < ALLOCATORS; receiving++)
            for (int i = 0; i < LENGTH_OF(counts); i++)
                test_exchange((turn++ / LENGTH_OF(counts)) % MODES, sending, receiving, counts[i]);
}

/* Neighbours have different kinds of memory. */
static void test_kinds_around_the_ring(void)
{
    for (int turn = 0; turn < ALLOCATORS; turn++)
        test_exchange(turn % MODES, (turn + world_rank) % ALLOCATORS,
                      (2 * turn + 3 * world_rank) % ALLOCATORS, LONG);
}

static void test_extreme_lengths(void)
{
    test_exchange(STANDARD, FROM_DEVICE, FROM_DEVICE, 0);
    test_exchange(STANDARD, FROM_DEVICE, world_rank % 2 ? FROM_HOST : FROM_VMM, longest());
    test_exchange(UNEXPECTED, world_rank % 2 ? FROM_HOST : FROM_POOL, FROM_DEVICE, longest());
}

static void test_self_and_replace(int count)
{
    struct array from = array_create(FROM_DEVICE, count, STRIDE, 1 + world_rank);
    struct array to = array_create(FROM_POOL, count, STRIDE + 1, 0);
    MPI_Sendrecv(from.memory, 1, from.type, 0, 0, to.memory, 1, to.type, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(to.memory, 1, to.type, next, 1, previous, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_and_free(&from, 1 + world_rank);
    check_and_free(&to, 1 + previous);
}

static void test_truncation(int count)
{
    struct array from = array_create(FROM_DEVICE, count, 1, 1 + world_rank);
    struct array to = array_create(FROM_DEVICE, count - 3, 1, 0);
    CHECK_ERROR(MPI_Sendrecv(from.memory, 1, from.type, next, 1, to.memory, 1, to.type, previous, 1,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                MPI_ERR_TRUNCATE);
    check_and_free(&from, 1 + world_rank);
    check_and_free(&to, 1 + previous);
}

/* One datatype joins three allocations. */
static void test_joined(enum allocator first, enum allocator second, enum allocator third)
{
    struct array parts[] = {array_create(first, LONG, 1, 1 + world_rank),
                            array_create(second, 3, 1, 1 + world_rank),
                            array_create(third, EAGER, STRIDE, 1 + world_rank)};
    MPI_Aint addresses[3];
    MPI_Datatype joined;
    for (int i = 0; i < 3; i++)
        MPI_Get_address(parts[i].memory, &addresses[i]);
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, addresses,
                           (MPI_Datatype[]){parts[0].type, parts[1].type, parts[2].type}, &joined);
    MPI_Type_commit(&joined);
    MPI_Sendrecv_replace(MPI_BOTTOM, 1, joined, next, 1, previous, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&joined);
    for (int i = 0; i < 3; i++)
        check_and_free(&parts[i], 1 + previous);
}

/* The stand-in does a stream's work only when something waits for it. */
static void test_default_stream_is_waited_for(enum allocator allocator, enum mode mode, int count)
{
    struct array source = array_create(FROM_DEVICE, count, 1, 1 + world_rank);
    struct array from = array_create(allocator, count, 1, 0);
    struct array to = array_create(FROM_DEVICE, count, 1, 0);
    MPI_Request request = MPI_REQUEST_NULL;
    if (mode == PERSISTENT)
        MPI_Send_init(from.memory, 1, from.type, next, 1, MPI_COMM_WORLD, &request);
    CHECK_CUDA(cuMemcpyAsync(address_on_device(from.memory), address_on_device(source.memory), from.bytes,
                             CUDA_LEGACY_STREAM));
    if (mode == PERSISTENT)
        MPI_Start(&request);
    else
        MPI_Isend(from.memory, 1, from.type, next, 1, MPI_COMM_WORLD, &request);
    CHECK_CUDA(cuMemsetD8Async(address_on_device(to.memory), UNTOUCHED, to.bytes, CUDA_LEGACY_STREAM));
    MPI_Recv(to.memory, 1, to.type, previous, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (mode == PERSISTENT)
        MPI_Request_free(&request);
    check_and_free(&source, 1 + world_rank);
    check_and_free(&from, 1 + world_rank);
    check_and_free(&to, 1 + previous);
}

/* Once it has been sent once, a long message allocates and maps nothing, and makes few calls of the driver.
 */
static void test_cost(enum allocator allocator, int stride)
{
    bool is_by_ipc = all_share_memory();
    struct array from = array_create(allocator, longest(), stride, 1 + world_rank);
    struct array to = array_create(FROM_DEVICE, longest(), stride, 0);
    int64_t bytes = longest() * (int64_t)sizeof(int);
    exchange(STANDARD, &from, &to);
    MPI_Barrier(MPI_COMM_WORLD);
    int64_t through_host = stand_in_count(STAND_IN_HOST_BYTES);
    int64_t mapped = stand_in_count(STAND_IN_IPC_BYTES);
    int64_t setups = stand_in_calls("cuMemAlloc") + stand_in_calls("cuIpcOpenMemHandle");
    int64_t copies = copies_and_kernels();
    exchange(STANDARD, &from, &to);
    CHECK_EQUAL(stand_in_calls("cuMemAlloc") + stand_in_calls("cuIpcOpenMemHandle"), setups);
    CHECK_AT_MOST(copies_and_kernels() - copies, is_by_ipc ? 2 : cost_of_exchange(bytes));
    if (is_by_ipc) {
        CHECK_EQUAL(stand_in_count(STAND_IN_IPC_BYTES) - mapped, bytes);
        CHECK_EQUAL(stand_in_count(STAND_IN_HOST_BYTES), through_host);
    }
    check_and_free(&from, 1 + world_rank);
    check_and_free(&to, 1 + previous);
}

int main(void)
{
    test_start();
    test_return_errors();
    state = test_seed() + world_rank;
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    device_start(world_rank / 2);
    if (has_stand_in()) {
        test_cost(FROM_DEVICE, 1);
        test_cost(FROM_POOL, 1);
        test_cost(FROM_DEVICE, STRIDE);
    }
    if (world_size > 2)
        test_kinds_around_the_ring();
    else
        test_all_kinds();
    test_extreme_lengths();
    for (int count = 4; count < SEVERAL_PARTS; count *= 100) {
        test_self_and_replace(count);
        test_truncation(count);
        test_default_stream_is_waited_for(FROM_DEVICE, STANDARD, count);
        test_default_stream_is_waited_for(FROM_PINNED, STANDARD, count);
        test_default_stream_is_waited_for(FROM_MANAGED, PERSISTENT, count);
    }
    test_joined(FROM_DEVICE, FROM_POOL, FROM_MANAGED);
    test_joined(FROM_HOST, FROM_DEVICE, FROM_HOST);
    if (has_stand_in())
        CHECK_EQUAL(stand_in_count(STAND_IN_CONTEXTS + !(world_rank / 2 % 2)), 0);
    return test_end();
}
