/* Rank 2 never reads what rank 0 sends, and the test then cuts off its host. With the argument "unmet", the
 * test kills it as they first meet. Rank 0 must be rid of it: its sends fail, it sleeps soundly again, and it
 * has nothing to wait for as it finalizes. */
#include <sys/resource.h>

#include "check.h"

enum { VICTIM = 2, MESSAGE = 30000, MESSAGES = 1000, NAP_MICROSECONDS = 400000 };

static long count_sleeps(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage.ru_nvcsw;
}

static void send_in_vain(bool meets_first)
{
    static char bytes[MESSAGE];
    static MPI_Request requests[MESSAGES];
    if (meets_first)
        MPI_Recv(NULL, 0, MPI_BYTE, VICTIM, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int index = 0; index < MESSAGES; index++)
        MPI_Isend(bytes, MESSAGE, MPI_BYTE, VICTIM, 1, MPI_COMM_WORLD, &requests[index]);
    if (meets_first)
        puts("ready");
    fflush(stdout);
    CHECK_ERROR(MPI_Wait(&requests[MESSAGES - 1], MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    for (int index = 0; index < MESSAGES; index++)
        MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
}

/* While UCX has a send under way, a rank wakes every millisecond. */
static void wait_for_rank_1(void)
{
    long sleeps = count_sleeps();
    MPI_Sendrecv(NULL, 0, MPI_BYTE, 1, 0, NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(count_sleeps() - sleeps < 50);
}

int main(int count, char **arguments)
{
    test_start();
    test_return_errors();
    if (world_rank == VICTIM) {
        MPI_Ssend(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        pause();
    } else if (world_rank == 0) {
        send_in_vain(count < 2 || strcmp(arguments[1], "unmet") != 0);
        wait_for_rank_1();
    } else {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        usleep(NAP_MICROSECONDS);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
    return test_end();
}
