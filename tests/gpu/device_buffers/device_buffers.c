#include "device_buffers.h"

#include <pthread.h>

#include "../device.h"

enum { FIRST_ADDRESS = 4096, SLOTS = 1 << 16 };

static bool is_mixed;

/* Only the first thread gets a current context. */
__attribute__((constructor)) static void start_cuda(void)
{
    const char *choice = getenv("TEST_GPU_BUFFERS");
    is_mixed = choice && strcmp(choice, "some") == 0;
    device_start(0);
    CHECK(has_stand_in());
}

void *device_alias(const void *address)
{
    return (void *)((uintptr_t)address | ((uintptr_t)address < FIRST_ADDRESS ? 0 : STAND_IN_ALIAS_BIT));
}

/* The choice depends on the order in which addresses first appear, since they differ from run to run. */
static uintptr_t choose(const void *address)
{
    static uintptr_t chosen[SLOTS];
    static int count;
    size_t slot = random_next(&(uint64_t){(uintptr_t)address}) % SLOTS;
    while (chosen[slot] && (chosen[slot] & ~STAND_IN_ALIAS_BIT) != (uintptr_t)address)
        slot = (slot + 1) % SLOTS;
    if (!chosen[slot] && count < SLOTS / 2) {
        const char *rank = getenv("PMI_RANK");
        uint64_t state = (test_seed() * SLOTS + (rank ? atoi(rank) : 0)) * SLOTS + count++;
        chosen[slot] = (uintptr_t)(random_below(&state, 2) ? device_alias(address) : address);
    }
    return chosen[slot] ? chosen[slot] : (uintptr_t)device_alias(address);
}

void *place_buffer(const void *address)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!is_mixed || (uintptr_t)address < FIRST_ADDRESS)
        return device_alias(address);
    pthread_mutex_lock(&lock);
    uintptr_t placed = choose(address);
    pthread_mutex_unlock(&lock);
    return (void *)placed;
}

/* So the data of a datatype for MPI_BOTTOM is on the device, and differences stay as they are. */
int MPI_Get_address(const void *location, MPI_Aint *address)
{
    return PMPI_Get_address(device_alias(location), address);
}

/* For the calls that give a buffer back to the program. */
static int with_host_address(int error, void *result)
{
    if (error == MPI_SUCCESS)
        *(void **)result = (void *)((uintptr_t) * (void **)result & ~STAND_IN_ALIAS_BIT);
    return error;
}

int MPI_Win_get_attr(MPI_Win window, int key, void *value, int *flag)
{
    int error = PMPI_Win_get_attr(window, key, value, flag);
    return key == MPI_WIN_BASE ? with_host_address(error, value) : error;
}

#define GIVES_ADDRESS(name, parameters, ...)                                                                 \
    int name parameters                                                                                      \
    {                                                                                                        \
        return with_host_address(P##name(__VA_ARGS__), address);                                             \
    }

#define BOTH_FORMS(suffix, count, unit)                                                                      \
    GIVES_ADDRESS(MPI_Buffer_detach##suffix, (void *address, count *size), address, size)                    \
    GIVES_ADDRESS(MPI_Comm_detach_buffer##suffix, (MPI_Comm comm, void *address, count *size), comm,         \
                  address, size)                                                                             \
    GIVES_ADDRESS(MPI_Session_detach_buffer##suffix, (MPI_Session session, void *address, count *size),      \
                  session, address, size)                                                                    \
    GIVES_ADDRESS(MPI_Win_shared_query##suffix,                                                              \
                  (MPI_Win window, int rank, MPI_Aint *size, unit *step, void *address), window, rank, size, \
                  step, address)

BOTH_FORMS(, int, int)
BOTH_FORMS(_c, MPI_Count, MPI_Aint)
