/* deaths PLACE VICTIM: that rank dies in a system call of the library, and the others must return.
 * test_deaths.py runs this with --with-ft, in a folder of its own.
 */
#include <mpi-ext.h>
#include <signal.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "scratch.h"

enum { BYTES = 40000, ROUNDS = 3 };

static const char *fatal_call = "";
static bool is_victim;
static bool leaves_lock;
static bool forks;
static char data[BYTES];

/* A child of fork does not keep the descriptor. One that the library does not hear of does, and so keeps the
 * lock taken, as a server does for a host that it has lost. Both end with the job. */
static void pass(const char *call)
{
    if (!is_victim || strcmp(call, fatal_call) != 0)
        return;
    if ((forks && fork() == 0) || (leaves_lock && syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0)) {
        while (access("over", F_OK) != 0)
            usleep(10000);
        _exit(0);
    }
    raise(SIGKILL);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
VISIBLE ssize_t pwrite(int descriptor, const void *memory, size_t bytes, off_t offset)
{
    pass("pwrite");
    return syscall(SYS_pwrite64, descriptor, memory, bytes, offset);
}

VISIBLE int fdatasync(int descriptor)
{
    (void)descriptor;
    pass("fdatasync");
    return 0;
}

/* The file system is unknown, so opening probes its locks, and every access takes one. */
VISIBLE int fstatfs(int descriptor, struct statfs *system)
{
    (void)descriptor;
    pass("fstatfs");
    *system = (struct statfs){.f_type = 1};
    return 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void await_death(void)
{
    CHECK_ERROR(MPI_Barrier(MPI_COMM_WORLD), MPIX_ERR_PROC_FAILED);
}

static void die_with_lock(MPI_File file)
{
    if (!is_victim)
        await_death();
    CHECK_ERROR(MPI_File_write_at(file, 0, data, 1, MPI_BYTE, MPI_STATUS_IGNORE),
                leaves_lock ? MPIX_ERR_PROC_FAILED : MPI_SUCCESS);
}

/* The later accesses wait in line behind the one that the death interrupts. */
static void die_aggregating(MPI_File file)
{
    MPI_Request requests[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        OK(MPI_File_iwrite_all(file, data, BYTES, MPI_BYTE, &requests[round]));
    for (int round = 0; round < ROUNDS; round++)
        CHECK_ERROR(MPI_Wait(&requests[round], MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
}

/* Across hosts, the pointer dies with rank 0. */
static void die_with_pointer(MPI_File file)
{
    if (!is_victim)
        await_death();
    int error = class_of(MPI_File_write_shared(file, data, 1, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(error == MPI_SUCCESS || error == MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_File_write_ordered(file, data, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
}

static void die_flushing(MPI_File file)
{
    fatal_call = "fdatasync";
    OK(MPI_File_write_at(file, 0, data, 1, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_ERROR(MPI_File_sync(file), MPIX_ERR_PROC_FAILED);
}

static void use_file(const char *place)
{
    MPI_File file = open_file("data", MPI_MODE_CREATE | MPI_MODE_RDWR);
    view_round_robin(file, 8, world_size);
    set_hint(file, "cb_buffer_size", 4096);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int flag = 1;
    OK(MPIX_Comm_agree(MPI_COMM_WORLD, &flag));
    fatal_call = "pwrite";
    leaves_lock = strcmp(place, "orphaned-lock") == 0;
    forks = strcmp(place, "lock-and-child") == 0;
    if (strstr(place, "lock"))
        die_with_lock(file);
    else if (strcmp(place, "aggregator") == 0)
        die_aggregating(file);
    else if (strcmp(place, "pointer") == 0)
        die_with_pointer(file);
    else
        die_flushing(file);
    CHECK_ERROR(MPI_File_close(&file), MPIX_ERR_PROC_FAILED);
    MPIX_Comm_agree(MPI_COMM_WORLD, &flag);
    close(creat("over", 0666));
}

int main(int count, char **words)
{
    test_start();
    CHECK_EQUAL(count, 3);
    is_victim = world_rank == strtol(words[2], NULL, 10);
    if (strcmp(words[1], "open") == 0) {
        MPI_File file;
        fatal_call = "fstatfs";
        CHECK_ERROR(
            MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file),
            MPIX_ERR_PROC_FAILED);
    } else {
        use_file(words[1]);
    }
    return test_end();
}
