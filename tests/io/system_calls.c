/* What the library asks of the kernel, seen by standing in for libc's functions.
 *
 * not under qemu: it has no process_vm_readv, which batches of writes need
 * run: 3
 */
#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "scratch.h"

enum { RUN = 8, BYTES = 80000, LUSTRE_MAGIC = 0x0bd00bd0 };

static int calls;
static int64_t bytes_written;
static bool is_stingy; /* every other call is interrupted, and the rest move a few bytes */
static bool may_batch = true;
static bool is_remote;
static int read_errno;
static void (*while_writing)(void);
static char data[BYTES];

static ssize_t stand_in(long number, int descriptor, const void *memory, size_t bytes, off_t offset)
{
    if (calls++ % 2 && is_stingy) {
        errno = EINTR;
        return -1;
    }
    return syscall(number, descriptor, memory, is_stingy && bytes > 999 ? 999 : bytes, offset);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
VISIBLE ssize_t pwrite(int descriptor, const void *memory, size_t bytes, off_t offset)
{
    if (while_writing)
        while_writing();
    bytes_written += (int64_t)bytes;
    return stand_in(SYS_pwrite64, descriptor, memory, bytes, offset);
}

VISIBLE ssize_t pread(int descriptor, void *memory, size_t bytes, off_t offset)
{
    errno = read_errno;
    return read_errno ? -1 : stand_in(SYS_pread64, descriptor, memory, bytes, offset);
}

VISIBLE ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                                 const struct iovec *remote, unsigned long remote_count, unsigned long flags)
{
    errno = EPERM;
    return may_batch ? syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags)
                     : -1;
}

/* Says that the file is on Lustre if `is_remote`, and otherwise in memory. */
VISIBLE int fstatfs(int descriptor, struct statfs *system)
{
    (void)descriptor;
    *system = (struct statfs){.f_type = is_remote ? LUSTRE_MAGIC : TMPFS_MAGIC};
    return 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Of all ranks, since this was last asked. */
static int count_calls(void)
{
    int total;
    MPI_Allreduce(&calls, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    calls = 0;
    return total;
}

static void write_and_read_back(MPI_File file)
{
    static char back[BYTES];
    for (int index = 0; index < BYTES; index++)
        data[index] = (char)(index % 101 + world_rank + is_stingy);
    OK(MPI_File_write_at_all(file, 0, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at_all(file, 0, back, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_EQUAL(memcmp(data, back, BYTES), 0);
}

static void test_aggregation(MPI_File file)
{
    view_round_robin(file, RUN, world_size);
    count_calls();
    write_and_read_back(file);
    CHECK_EQUAL(count_calls(), 2);
    OK(MPI_File_read_at(file, 0, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_EQUAL(count_calls(), world_size);

    MPI_File reader = open_file("data", MPI_MODE_RDONLY);
    view_round_robin(reader, world_rank == 0 ? BYTES : RUN, world_size);
    OK(MPI_File_read_all(reader, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_EQUAL(count_calls(), 2);
    OK(MPI_File_close(&reader));

    view_round_robin(file, BYTES / 2, world_size);
    write_and_read_back(file);
    CHECK_EQUAL(calls, 4);
}

static void test_holes_are_not_written(MPI_File file)
{
    view_round_robin(file, RUN, world_size + 1);
    bytes_written = 0;
    count_calls();
    OK(MPI_File_write_at_all(file, 0, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_EQUAL(count_calls(), BYTES / RUN);
    MPI_Allreduce(MPI_IN_PLACE, &bytes_written, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(bytes_written, BYTES * world_size);
}

/* All ranks write at once, and every fourth run belongs to none of them. */
static void test_independent_writes(MPI_File file, int mode, int expected_calls)
{
    static char whole[4 * BYTES];
    memset(whole, '-', sizeof whole);
    view_round_robin(file, sizeof whole, 1);
    if (world_rank == 0)
        OK(MPI_File_write_at(file, 0, whole, sizeof whole, MPI_BYTE, MPI_STATUS_IGNORE));
    MPI_File writer = open_file("data", mode);
    view_round_robin(writer, RUN, 4);
    for (int index = 0; index < BYTES; index++)
        data[index] = (char)(index % 101 + world_rank);
    count_calls();
    OK(MPI_File_write_at(writer, 0, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_EQUAL(calls, expected_calls);
    OK(MPI_File_close(&writer));
    CHECK_EQUAL(read_plainly(whole, sizeof whole), sizeof whole);
    for (int offset = 0; offset < 4 * BYTES; offset++) {
        int owner = offset / RUN % 4;
        CHECK_EQUAL(whole[offset],
                    owner == 3 ? '-' : (offset / (4 * RUN) * RUN + offset % RUN) % 101 + owner);
    }
}

/* A batch makes one pwrite, for its last byte. */
static void test_batches(MPI_File file)
{
    enum { RUNS = BYTES / RUN, BATCHES = (RUNS + IOV_MAX - 1) / IOV_MAX };
    test_independent_writes(file, MPI_MODE_RDWR, BATCHES);
    test_independent_writes(file, MPI_MODE_WRONLY, BATCHES);
    may_batch = false;
    test_independent_writes(file, MPI_MODE_RDWR, 1 + RUNS);
    may_batch = true;
    is_remote = true;
    test_independent_writes(file, MPI_MODE_RDWR, RUNS);
    is_remote = false;
}

static void test_short_and_interrupted_calls(MPI_File file)
{
    is_stingy = true;
    view_round_robin(file, RUN, world_size);
    write_and_read_back(file);
    view_round_robin(file, BYTES, world_size);
    write_and_read_back(file);
    is_stingy = false;
}

static void test_failed_reads(MPI_File file)
{
    MPI_Status status;
    view_round_robin(file, RUN, world_size);
    read_errno = EIO;
    CHECK_ERROR(MPI_File_read_at_all(file, 0, data, BYTES, MPI_BYTE, &status), MPI_ERR_IO);
    CHECK_EQUAL(count_of(&status, MPI_BYTE), 0);
    CHECK_ERROR(MPI_File_read_at(file, 0, data, BYTES, MPI_BYTE, &status), MPI_ERR_IO);
    read_errno = 0;
}

static void *call_mpi(void *unused)
{
    MPI_Barrier(MPI_COMM_SELF);
    return unused;
}

static void await_another_thread(void)
{
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, call_mpi, NULL), 0);
    pthread_join(thread, NULL);
}

static void test_other_threads_go_on(MPI_File file)
{
    view_round_robin(file, RUN, world_size);
    while_writing = await_another_thread;
    write_and_read_back(file);
    OK(MPI_File_write_at(file, 0, data, 1, MPI_BYTE, MPI_STATUS_IGNORE));
    while_writing = NULL;
}

int main(void)
{
    test_start_threads(MPI_THREAD_MULTIPLE);
    scratch_enter();
    MPI_File file = open_temporary();
    test_aggregation(file);
    test_holes_are_not_written(file);
    test_batches(file);
    test_short_and_interrupted_calls(file);
    test_failed_reads(file);
    test_other_threads_go_on(file);
    OK(MPI_File_close(&file));
    scratch_leave();
    return test_end();
}
