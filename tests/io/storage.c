/* Failures that storage reports late or hides, made by standing in for libc's functions.
 *
 * run: 2 3
 */
#include <errno.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "scratch.h"

static int flushes;
static int flush_errno;
static int close_errno;
static bool remembers_absence; /* as a client of NFS does, until it tries to create the file */

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
VISIBLE int fdatasync(int descriptor)
{
    (void)descriptor;
    flushes++;
    errno = flush_errno;
    return flush_errno ? -1 : 0;
}

VISIBLE int close(int descriptor)
{
    int result = (int)syscall(SYS_close, descriptor);
    if (!close_errno)
        return result;
    errno = close_errno;
    return -1;
}

VISIBLE int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int permissions = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    if (remembers_absence && strcmp(path, "data") == 0) {
        errno = ENOENT;
        if (!(flags & O_CREAT))
            return -1;
        remembers_absence = false;
    }
    return openat(AT_FDCWD, path, flags, permissions);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

enum { CREATE = MPI_MODE_CREATE | MPI_MODE_RDWR };

static MPI_File open_and_write(int mode)
{
    MPI_File file = open_file("data", mode);
    OK(MPI_File_write_at(file, world_rank, "x", 1, MPI_BYTE, MPI_STATUS_IGNORE));
    return file;
}

static void test_close_flushes_what_was_written(void)
{
    MPI_File file = open_and_write(CREATE);
    OK(MPI_File_close(&file));
    CHECK_EQUAL(flushes, 1);
    file = open_file("data", MPI_MODE_RDWR);
    OK(MPI_File_close(&file));
    CHECK_EQUAL(flushes, 1);
    file = open_and_write(CREATE);
    OK(MPI_File_sync(file));
    OK(MPI_File_close(&file));
    CHECK_EQUAL(flushes, 2);
}

static void test_late_error(int *failing, int cause, int expected)
{
    MPI_File file = open_and_write(CREATE);
    *failing = world_rank == 1 ? cause : 0;
    CHECK_ERROR(MPI_File_close(&file), expected);
    *failing = 0;
    CHECK(file == MPI_FILE_NULL && last_error_mentions(expected, strerror(cause)));
}

static void test_remembered_absence(void)
{
    remembers_absence = world_rank == 1;
    MPI_File file = open_and_write(CREATE | MPI_MODE_DELETE_ON_CLOSE);
    OK(MPI_File_close(&file));
}

/* As a path in /tmp does on two hosts. */
static void test_one_name_for_two_files(void)
{
    if (world_rank == 1)
        CHECK(mkdir("other", 0777) == 0 && chdir("other") == 0);
    MPI_File file;
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, "data", CREATE, MPI_INFO_NULL, &file), MPI_ERR_NO_SUCH_FILE);
    if (world_rank == 1)
        CHECK_EQUAL(close(open("data", O_WRONLY | O_CREAT | O_EXCL, 0666)), 0);
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, "data", CREATE, MPI_INFO_NULL, &file), MPI_ERR_NOT_SAME);
    file = open_file("data", MPI_MODE_RDONLY);
    OK(MPI_File_close(&file));
    if (world_rank <= 1)
        CHECK_EQUAL(unlink("data"), 0);
    if (world_rank == 1)
        CHECK_EQUAL(rmdir("../other"), 0);
}

int main(void)
{
    test_start();
    scratch_enter();
    test_close_flushes_what_was_written();
    test_late_error(&flush_errno, ENOSPC, MPI_ERR_NO_SPACE);
    test_late_error(&flush_errno, EDQUOT, MPI_ERR_QUOTA);
    test_late_error(&flush_errno, EIO, MPI_ERR_IO);
    test_late_error(&close_errno, EDQUOT, MPI_ERR_QUOTA);
    test_remembered_absence();
    test_one_name_for_two_files();
    scratch_leave();
    return test_end();
}
