/* A million communicators live at once in modest memory, and each keeps its own messages.
 *
 * Only one in a thousand spans the ranks, since a million exchanges take too long over a network.
 * run: 2
 */
#include <sys/resource.h>

#include "check.h"

enum { COMMS = 1000 * 1000, BYTES_EACH = 512 };

static int64_t peak_bytes(void)
{
    struct rusage usage;
    CHECK_EQUAL(getrusage(RUSAGE_SELF, &usage), 0);
    return (int64_t)usage.ru_maxrss * 1024;
}

int main(void)
{
    test_start();
    MPI_Comm *comms = test_allocate(COMMS * sizeof(MPI_Comm));
    int64_t before = peak_bytes();
    for (int position = 0; position < COMMS; position++)
        MPI_Comm_dup(position % 1000 ? MPI_COMM_SELF : MPI_COMM_WORLD, &comms[position]);
    CHECK(peak_bytes() - before < (int64_t)COMMS * BYTES_EACH);

    int other = 1 - world_rank;
    for (int position = 0; position < COMMS; position += 1000)
        MPI_Send(&position, 1, MPI_INT, other, 0, comms[position]);
    for (int position = COMMS - 1000; position >= 0; position -= 1000) {
        int value;
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[position], MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, position);
    }
    for (int position = 0; position < COMMS; position++)
        MPI_Comm_free(&comms[position]);
    free(comms);
    return test_end();
}
