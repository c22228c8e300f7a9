/* Whichever call of the driver fails, an operation has the right result or an error, and leaves nobody
 * waiting. Only the stand-in can be made to fail.
 *
 * run: 2
 * run: 2 DUNLIN_TRANSPORTS=tcp
 */
#include "device.h"

enum { SHORT = 3000, LONG = 40000, TWO_PARTS = 270000, LAUNCH_FAILED = 719, MOST_CALLS = 4 };
enum operation { SEND, RECEIVE, ALLREDUCE, OPERATIONS };

static int ones[2 * TWO_PARTS], twos[2 * TWO_PARTS];
static int errors;

/* Rank 0 is the one that fails. A send that fails at once sends nothing, so an empty message takes its place.
 */
static int perform(enum operation operation, int *memory, int count, MPI_Datatype type)
{
    MPI_Request request;
    MPI_Status status;
    int received;
    if (operation == ALLREDUCE)
        return MPI_Allreduce(MPI_IN_PLACE, memory, count, type, MPI_SUM, MPI_COMM_WORLD);
    if (world_rank == (operation == RECEIVE)) {
        int error = MPI_Isend(memory, count, type, !world_rank, 0, MPI_COMM_WORLD, &request);
        if (error)
            MPI_Send(NULL, 0, type, !world_rank, 0, MPI_COMM_WORLD);
        return error ? error : MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    int error = MPI_Recv(memory, count, type, !world_rank, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, type, &received);
    return error || received == count ? error : MPI_ERR_COUNT;
}

static void check_explanation(int error, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(error, text, &(int){0});
    if (!strstr(text, words))
        fprintf(stderr, "%s\n", text);
    CHECK(strstr(text, words));
    errors++;
}

static void test_failure(const char *function, int nth, enum operation operation, int count,
                         MPI_Datatype type)
{
    static int seen[2 * TWO_PARTS];
    size_t bytes = (size_t)count * (type == MPI_INT ? 1 : 2) * sizeof(int);
    bool sends = world_rank == (operation == RECEIVE);
    int *memory = device_duplicate(FROM_DEVICE, operation != ALLREDUCE && sends ? twos : ones, bytes);
    stand_in_fail(function, world_rank == 0 ? nth : 0, nth == MOST_CALLS, LAUNCH_FAILED);
    int error = perform(operation, memory, count, type);
    stand_in_fail(function, 0, false, 0);
    device_copy(seen, memory, bytes);
    for (size_t i = 0; !error && i < (size_t)count; i++)
        CHECK_EQUAL(seen[type == MPI_INT ? i : 2 * i], 2);
    if (error && world_rank == 0 && operation != ALLREDUCE)
        check_explanation(error, function);
    device_free(FROM_DEVICE, memory);
}

/* A message goes through the host instead. A reduction needs its work space. */
static void test_full_device(MPI_Datatype spaced)
{
    size_t bytes = sizeof(int) * 2 * LONG;
    int *memory = device_duplicate(FROM_POOL, world_rank == 0 ? twos : ones, bytes);
    stand_in_limit_memory(0);
    CHECK_EQUAL(perform(SEND, memory, 2 * LONG, MPI_INT), MPI_SUCCESS);
    CHECK_DEVICE_EQUAL(memory, twos, bytes);
    int error = perform(ALLREDUCE, memory, LONG, spaced);
    CHECK_EQUAL(class_of(error), MPI_ERR_NO_MEM);
    check_explanation(error, "CUDA_ERROR_OUT_OF_MEMORY");
    stand_in_limit_memory(-1);
    device_free(FROM_POOL, memory);
}

/* Both a passing failure and one that stays also come in the middle of a message. */
static int count_for(int nth, uint64_t *state)
{
    if (nth == 1)
        return random_below(state, 2) ? LONG : SHORT;
    return nth % 2 == 0 ? TWO_PARTS : LONG;
}

static void test_all(void)
{
    static const char *const functions[] = {"cuModuleLoadData", "cuMemHostAlloc",    "cuEventCreate",
                                            "cuMemAlloc",       "cuIpcGetMemHandle", "cuIpcOpenMemHandle",
                                            "cuMemcpyAsync",    "cuLaunchKernel",    "cuStreamSynchronize",
                                            "cuEventRecord",    "cuEventSynchronize"};
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    test_full_device(spaced);
    uint64_t state = test_seed();
    for (int function = 0; function < LENGTH_OF(functions); function++)
        for (int nth = 1; nth <= MOST_CALLS; nth++)
            for (enum operation operation = 0; operation < OPERATIONS; operation++)
                test_failure(functions[function], nth, operation, count_for(nth, &state),
                             random_below(&state, nth % 2 ? 3 : 8) ? MPI_INT : spaced);
    MPI_Type_free(&spaced);
    CHECK(world_rank != 0 || errors > 1);
}

int main(void)
{
    for (int i = 0; i < LENGTH_OF(ones); i++) {
        ones[i] = 1;
        twos[i] = 2;
    }
    test_start();
    test_return_errors();
    device_start(0);
    if (has_stand_in())
        test_all();
    return test_end();
}
