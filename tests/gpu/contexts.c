/* CUDA starts late, in another thread, in contexts of its own, and ends early.
 *
 * run: 2
 */
#include <pthread.h>

#include "device.h"

enum { LONG = 200000, SHORT = 8, MANY_CALLS = 3000 };

/* Sends a buffer to the other rank, and checks what comes back. */
static void swap(void *memory, int bytes)
{
    void *expected = memset(test_allocate(bytes), 1 + !world_rank, bytes);
    MPI_Request request;
    device_fill(memory, 1 + world_rank, bytes);
    MPI_Isend(memory, bytes, MPI_BYTE, !world_rank, 0, MPI_COMM_WORLD, &request);
    void *arrived = device_allocate(FROM_DEVICE, bytes);
    MPI_Recv(arrived, bytes, MPI_BYTE, !world_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_DEVICE_EQUAL(arrived, expected, bytes);
    device_free(FROM_DEVICE, arrived);
    free(expected);
}

static void swap_in_current_context(void)
{
    void *memory = device_allocate(FROM_DEVICE, LONG);
    swap(memory, SHORT);
    swap(memory, LONG);
    device_free(FROM_DEVICE, memory);
}

/* So many that the library stops asking the dynamic loader, and takes its fast paths. */
static void swap_on_host(void)
{
    for (int call = 0; call < MANY_CALLS; call++) {
        char bytes[SHORT] = {0};
        MPI_Send(bytes, SHORT, MPI_BYTE, !world_rank, 0, MPI_COMM_WORLD);
        MPI_Recv(bytes, SHORT, MPI_BYTE, !world_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* Watching for the driver must keep no library of the program's loaded. */
static void load_and_unload_a_library(void)
{
    void *library = dlopen("libresolv.so.2", RTLD_LAZY);
    CHECK(library);
    swap_on_host();
    CHECK(dlclose(library) == 0 && !dlopen("libresolv.so.2", RTLD_LAZY | RTLD_NOLOAD));
    CHECK((library = dlopen("libutil.so.1", RTLD_LAZY)));
    swap_on_host();
}

static void *allocate_on_second_device(void *allocator)
{
    device_start(1);
    void *memory = device_allocate(*(enum allocator *)allocator, LONG);
    device_fill(memory, 1 + world_rank, LONG);
    return memory;
}

/* The calling thread has no context, and must be left with none. */
static void send_memory_of_another_thread(enum allocator allocator)
{
    static char arrived[LONG];
    pthread_t thread;
    void *memory;
    cuda_context context;
    CHECK(pthread_create(&thread, NULL, allocate_on_second_device, &allocator) == 0);
    CHECK(pthread_join(thread, &memory) == 0);
    for (int bytes = SHORT; bytes <= LONG; bytes += LONG - SHORT) {
        memset(arrived, 0, LONG);
        MPI_Request request;
        MPI_Isend(memory, bytes, MPI_BYTE, !world_rank, 0, MPI_COMM_WORLD, &request);
        MPI_Recv(arrived, bytes, MPI_BYTE, !world_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(arrived[0] == 1 + !world_rank && memcmp(arrived, arrived + 1, bytes - 1) == 0);
    }
    CHECK_CUDA(cuCtxGetCurrent(&context));
    CHECK(!context);
}

static void use_a_context_of_its_own(void)
{
    cuda_context context;
    CHECK_CUDA(cuCtxCreate(&context, 0, 0));
    swap_in_current_context();
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_CUDA(cuCtxDestroy(context));
}

int main(void)
{
    test_start_threads(MPI_THREAD_FUNNELED);
    swap_on_host();
    load_and_unload_a_library();
    send_memory_of_another_thread(FROM_DEVICE);
    send_memory_of_another_thread(FROM_POOL);
    if (has_stand_in())
        CHECK_EQUAL(stand_in_count(STAND_IN_CONTEXTS), 0);
    for (int round = 0; round < 2; round++) {
        use_a_context_of_its_own();
        device_start(0);
        swap_in_current_context();
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK_CUDA(cuDevicePrimaryCtxReset(0));
    }
    swap_on_host();
    return test_end();
}
