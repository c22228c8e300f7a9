/* failures deadlock|death: a lock that is never given up, and a rank that dies while its window is in use. */
#include <mpi-ext.h>
#include <signal.h>

#include "windows.h"

enum { BYTES = 1 << 16, LEAVER = 0, VICTIM = 1, ORIGIN = 2 };

static void deadlock(void)
{
    struct window window = window_open(MPI_WIN_FLAVOR_ALLOCATE, BYTES);
    if (window.rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window.win);
    MPI_Barrier(window.comm);
    if (window.rank == 1)
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window.win);
    MPI_Barrier(window.comm);
}

static int put_and_get(MPI_Win win, int rank, char value)
{
    static char values[BYTES];
    MPI_Request request;
    memset(values, value, BYTES);
    int error = MPI_Put(values, BYTES, MPI_CHAR, rank, 0, BYTES, MPI_CHAR, win);
    error = error ? error : MPI_Win_flush(rank, win);
    memset(values, 0, BYTES);
    error = error ? error : MPI_Rget(values, BYTES, MPI_CHAR, rank, 0, BYTES, MPI_CHAR, win, &request);
    error = error ? error : MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(error || (values[0] == value && values[BYTES - 1] == value));
    return error;
}

static void agree(void)
{
    MPIX_Comm_agree(MPI_COMM_WORLD, &(int){0});
}

/* MPI_Win_free waits for nobody after a death, so the origin's card still finds the leaver's memory. */
static void death(void)
{
    struct window window = window_open(MPI_WIN_FLAVOR_ALLOCATE, BYTES);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    if (window.rank == ORIGIN) {
        MPI_Win_lock_all(MPI_MODE_NOCHECK, window.win);
        CHECK(put_and_get(window.win, LEAVER, 1) == MPI_SUCCESS &&
              put_and_get(window.win, VICTIM, 1) == MPI_SUCCESS);
    }
    agree();
    if (window.rank == VICTIM)
        raise(SIGKILL);
    if (window.rank == ORIGIN) {
        int error;
        while ((error = put_and_get(window.win, VICTIM, 2)) == MPI_SUCCESS)
            continue;
        CHECK_ERROR(error, MPIX_ERR_PROC_FAILED);
    }
    agree();
    if (window.rank == LEAVER)
        CHECK_ERROR(MPI_Win_free(&window.win), MPIX_ERR_PROC_FAILED);
    agree();
    if (window.rank == ORIGIN) {
        CHECK_ERROR(put_and_get(window.win, LEAVER, 3), MPI_SUCCESS);
        MPI_Win_unlock_all(window.win);
        CHECK_ERROR(MPI_Win_free(&window.win), MPIX_ERR_PROC_FAILED);
    }
    agree();
    free(window.starts);
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    test_start();
    test_return_errors();
    strcmp(argv[1], "deadlock") == 0 ? deadlock() : death();
    return test_end();
}
