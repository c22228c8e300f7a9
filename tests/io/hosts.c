/* hosts SERVER EVEN ODD PART...: one file, through the caches of two hosts.
 *
 * Even and odd ranks reach the same folder through the mounts EVEN and ODD. Rank 0 also sees it without a
 * cache, as SERVER. test_fuse.py and test_nfs.py run this.
 *
 * POSE_AS=NUMBER makes statfs give that type, and O_DIRECT then needs alignment.
 */
#include <errno.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "scratch.h"

enum { LONGEST_RUN = 700, RUNS = 6, CAPACITY = 1 << 16, CREATE = MPI_MODE_CREATE | MPI_MODE_RDWR };

enum way { AT, AT_ALL, NONBLOCKING, NONBLOCKING_ALL, SPLIT, SHARED, ORDERED, OWN_OPEN, WAYS };

static int server;
static uint64_t state;
static char mine[CAPACITY];
static char seen[CAPACITY];

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
VISIBLE int fstatfs(int descriptor, struct statfs *system)
{
    int result = (int)syscall(SYS_fstatfs, descriptor, system);
    const char *pose = getenv("POSE_AS");
    if (pose)
        system->f_type = strtol(pose, NULL, 0);
    return result;
}

VISIBLE ssize_t pwrite(int descriptor, const void *memory, size_t bytes, off_t offset)
{
    bool is_refused = getenv("POSE_AS") && (fcntl(descriptor, F_GETFL) & O_DIRECT) && (offset | bytes) % 512;
    errno = EINVAL;
    return is_refused ? -1 : syscall(SYS_pwrite64, descriptor, memory, bytes, offset);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static bool holds_only(const char *bytes, int length, int value)
{
    return bytes[0] == (char)value && memcmp(bytes, bytes + 1, length - 1) == 0;
}

static int read_on_server(const char *name)
{
    int descriptor = openat(server, name, O_RDONLY);
    ssize_t length = read(descriptor, seen, sizeof seen);
    CHECK(length >= 0);
    close(descriptor);
    return (int)length;
}

static MPI_File open_alone(const char *name, int mode)
{
    MPI_File file;
    OK(MPI_File_open(MPI_COMM_SELF, name, mode, MPI_INFO_NULL, &file));
    return file;
}

static void fill(MPI_File file, int offset, int length, int value)
{
    memset(mine, value, length);
    OK(MPI_File_write_at(file, offset, mine, length, MPI_BYTE, MPI_STATUS_IGNORE));
}

static void create_on_server(const char *name, int length, int value)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        int descriptor = openat(server, name, O_WRONLY | O_CREAT | O_EXCL, 0666);
        CHECK_EQUAL(write(descriptor, memset(mine, value, length), length), length);
        close(descriptor);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The file has exactly this size and content. */
static void expect(MPI_File file, int length, int value)
{
    MPI_Status status;
    OK(MPI_File_read_at(file, 0, seen, CAPACITY, MPI_BYTE, &status));
    CHECK_EQUAL(count_of(&status, MPI_BYTE), length);
    CHECK(holds_only(seen, length, value));
    MPI_Offset size;
    OK(MPI_File_get_size(file, &size));
    CHECK_EQUAL(size, length);
}

static void write_by(enum way way, MPI_File file, int bytes)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (way == AT || way == OWN_OPEN)
        OK(MPI_File_write_at(file, 0, mine, bytes, MPI_BYTE, MPI_STATUS_IGNORE));
    else if (way == AT_ALL)
        OK(MPI_File_write_at_all(file, 0, mine, bytes, MPI_BYTE, MPI_STATUS_IGNORE));
    else if (way == NONBLOCKING)
        OK(MPI_File_iwrite(file, mine, bytes, MPI_BYTE, &request));
    else if (way == NONBLOCKING_ALL)
        OK(MPI_File_iwrite_all(file, mine, bytes, MPI_BYTE, &request));
    else if (way == SHARED)
        OK(MPI_File_write_shared(file, mine, bytes, MPI_BYTE, MPI_STATUS_IGNORE));
    else if (way == ORDERED)
        OK(MPI_File_write_ordered(file, mine, bytes, MPI_BYTE, MPI_STATUS_IGNORE));
    else
        OK(MPI_File_write_all_begin(file, mine, bytes, MPI_BYTE));
    if (way == SPLIT)
        OK(MPI_File_write_all_end(file, mine, MPI_STATUS_IGNORE));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

static void check_runs(const char *name, enum way way, int run, int runs)
{
    int owners = 0;
    CHECK_EQUAL(read_on_server(name), run * runs * world_size);
    for (int index = 0; index < runs * world_size; index++) {
        const char *bytes = seen + (size_t)index * run;
        int owner = way == SHARED ? bytes[0] - 'A' : index % world_size;
        CHECK(owner >= 0 && holds_only(bytes, run, 'A' + owner));
        owners |= 1 << owner;
    }
    CHECK_EQUAL(owners, (1 << world_size) - 1);
}

/* The ranks' runs alternate within pages. Either the file is new, or every host has it in its cache. */
static void write_one_page_together(enum way way, int runs, bool is_cached)
{
    char name[32];
    snprintf(name, sizeof name, "way%d-%d-%d", way, runs, is_cached);
    int run = 1 + random_below(&state, LONGEST_RUN);
    if (is_cached)
        create_on_server(name, run * runs * world_size, '-');
    MPI_File file = way == OWN_OPEN ? open_alone(name, CREATE) : open_file(name, CREATE);
    if (is_cached) {
        int descriptor = open(name, O_RDONLY);
        CHECK(read(descriptor, seen, sizeof seen) > 0);
        close(descriptor);
    }
    if (way != SHARED && way != ORDERED)
        view_round_robin(file, run, world_size);
    set_hint(file, "cb_buffer_size", 1000);
    MPI_Barrier(MPI_COMM_WORLD);
    memset(mine, 'A' + world_rank, sizeof mine);
    write_by(way, file, run * runs);
    MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_File_close(&file));
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        check_runs(name, way, run, runs);
}

static void test_writes(void)
{
    for (enum way way = 0; way < WAYS; way++) {
        for (int is_cached = 0; is_cached < 2; is_cached++) {
            write_one_page_together(way, 1, is_cached);
            if (way != SHARED && way != ORDERED)
                write_one_page_together(way, RUNS, is_cached);
        }
    }
}

static void sync_barrier_sync(MPI_File file)
{
    OK(MPI_File_sync(file));
    MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_File_sync(file));
}

/* The ranks take turns to overwrite the file, and every other one lengthens it. */
static void test_sync(void)
{
    MPI_File file = open_file("synced", CREATE);
    MPI_File reader = open_alone("synced", MPI_MODE_RDONLY);
    for (int turn = 0, length = 0; turn < 6; turn++) {
        length += turn % 3 == 2 ? 0 : 1 + random_below(&state, 5000);
        if (turn % world_size == world_rank)
            fill(file, 0, length, 'a' + turn);
        sync_barrier_sync(file);
        expect(file, length, 'a' + turn);
        OK(MPI_File_sync(reader));
        expect(reader, length, 'a' + turn);
        sync_barrier_sync(file);
    }
    OK(MPI_File_close(&reader));
    OK(MPI_File_close(&file));
}

static void test_close(void)
{
    for (int turn = 0; turn < 4; turn++) {
        int length = 100 * (1 + turn / 2);
        MPI_File file = open_file("closed", MPI_MODE_CREATE | MPI_MODE_WRONLY);
        if (turn % world_size == world_rank)
            fill(file, 0, length, 'a' + turn);
        OK(MPI_File_close(&file));
        file = open_file("closed", MPI_MODE_RDONLY | MPI_MODE_APPEND);
        MPI_Offset position;
        OK(MPI_File_get_position(file, &position));
        CHECK_EQUAL(position, length);
        expect(file, length, 'a' + turn);
        OK(MPI_File_close(&file));
    }
}

static void test_sizes(void)
{
    MPI_File file = open_file("resized", CREATE);
    if (world_rank == 1)
        fill(file, 0, 9000, 'x');
    OK(MPI_File_set_size(file, 300));
    expect(file, 300, 'x');
    OK(MPI_File_preallocate(file, 200));
    expect(file, 300, 'x');
    OK(MPI_File_close(&file));

    file = open_file("resized", MPI_MODE_WRONLY);
    OK(MPI_File_preallocate(file, 20000));
    MPI_Offset size;
    OK(MPI_File_get_size(file, &size));
    CHECK_EQUAL(size, 20000);
    OK(MPI_File_close(&file));
    if (world_rank == 0) {
        CHECK_EQUAL(read_on_server("resized"), 20000);
        CHECK(holds_only(seen, 300, 'x') && holds_only(seen + 300, 20000 - 300, 0));
    }
}

static void expect_by_name(const char *name, int length, int value)
{
    MPI_File file = open_file(name, MPI_MODE_RDONLY);
    expect(file, length, value);
    OK(MPI_File_close(&file));
}

static void write_new_file(const char *name, int mode, int value)
{
    MPI_File file = open_file(name, CREATE | mode);
    fill(file, 10 * world_rank, 10, value);
    OK(MPI_File_close(&file));
}

static void test_names(void)
{
    CHECK(access("looked", F_OK) != 0 && access("input", F_OK) != 0);
    MPI_Barrier(MPI_COMM_WORLD);
    write_new_file("looked", 0, 'a');
    create_on_server("input", 50, 'i');
    expect_by_name("input", 50, 'i');

    /* The ranks remember a file that still exists, under another name. */
    if (world_rank == 0)
        CHECK_EQUAL(renameat(server, "looked", server, "older"), 0);
    write_new_file("looked", 0, 'b');
    expect_by_name("older", 10 * world_size, 'a');
    expect_by_name("looked", 10 * world_size, 'b');

    if (world_rank == 1)
        OK(MPI_File_delete("looked", MPI_INFO_NULL));
    MPI_Barrier(MPI_COMM_WORLD);
    write_new_file("looked", MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE, 'c');
    CHECK(access("looked", F_OK) != 0);
    create_on_server("looked", 5, 'd');
    MPI_File file;
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, "looked", CREATE | MPI_MODE_EXCL, MPI_INFO_NULL, &file),
                MPI_ERR_FILE_EXISTS);
    if (world_rank == 1)
        OK(MPI_File_delete("looked", MPI_INFO_NULL));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, "looked", MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
                MPI_ERR_NO_SUCH_FILE);
}

/* The missing name is a folder, which the path reaches through a link. */
static void test_folders(void)
{
    if (world_rank == 0) {
        CHECK_EQUAL(mkdirat(server, "runs", 0777), 0);
        CHECK_EQUAL(symlinkat("runs/1", server, "latest"), 0);
    }
    MPI_File file;
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, "latest/out", CREATE, MPI_INFO_NULL, &file),
                MPI_ERR_NO_SUCH_FILE);
    CHECK_ERROR(MPI_File_delete("latest/out", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        CHECK_EQUAL(mkdirat(server, "runs/1", 0777), 0);
    write_new_file("latest/out", 0, 'f');
    expect_by_name("runs/1/out", 10 * world_size, 'f');
}

/* Each access has several runs, so only a lock keeps it whole. */
static void test_atomic(void)
{
    enum { RUN = 3000, BYTES = 3 * RUN };
    create_on_server("atomic", 2 * BYTES, '-');
    MPI_File file = open_file("atomic", MPI_MODE_RDWR);
    MPI_Datatype filetype;
    MPI_Type_contiguous(RUN, MPI_BYTE, &filetype);
    filetype = with_extent(filetype, (MPI_Aint)2 * RUN);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, filetype, "native", MPI_INFO_NULL));
    MPI_Type_free(&filetype);
    OK(MPI_File_set_atomicity(file, true));
    for (int round = 0; round < 6; round++) {
        bool is_race = round % 2;
        if (is_race || round / 2 % world_size == world_rank)
            fill(file, 0, BYTES, is_race ? 'A' + world_rank : round);
        if (!is_race)
            MPI_Barrier(MPI_COMM_WORLD);
        OK(MPI_File_read_at(file, 0, seen, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK(holds_only(seen, BYTES, is_race ? seen[0] : round));
        MPI_Barrier(MPI_COMM_WORLD);
    }
    OK(MPI_File_close(&file));
}

static void test_atomic_is_refused(void)
{
    MPI_File file = open_file("not-atomic", CREATE);
    CHECK_ERROR(MPI_File_set_atomicity(file, true), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK(last_error_mentions(MPI_ERR_UNSUPPORTED_OPERATION, "locks"));
    int flag;
    OK(MPI_File_get_atomicity(file, &flag));
    CHECK(!flag);
    OK(MPI_File_close(&file));

    file = open_alone("not-atomic", CREATE);
    OK(MPI_File_set_atomicity(file, true));
    fill(file, world_rank, 1, 'x');
    OK(MPI_File_close(&file));
}

static void test_writes_are_refused(void)
{
    MPI_File file = open_file("unsafe", CREATE);
    CHECK_ERROR(MPI_File_write_at(file, world_rank, mine, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_IO);
    CHECK(last_error_mentions(MPI_ERR_IO, "locks"));
    OK(MPI_File_close(&file));
}

/* The kernel answers rank 1's failure by cutting off what rank 0 wrote, so rank 0 must get the error too. */
static void test_failure_reaches_all(void)
{
    MPI_File file = open_file("cut", CREATE);
    if (world_rank == 0)
        fill(file, 0, 512, 'x');
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 1)
        CHECK_ERROR(MPI_File_write_at(file, 512, mine, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_IO);
    CHECK_ERROR(MPI_File_close(&file), MPI_ERR_IO);
    CHECK(last_error_mentions(MPI_ERR_IO, "O_DIRECT"));
}

/* Rank 0's kernel never learns that the file has grown, which must not look like its end. */
static void test_hidden_growth(void)
{
    MPI_File file = open_file("grown", CREATE);
    if (world_rank == 1)
        fill(file, 0, 100, 'x');
    sync_barrier_sync(file);
    MPI_Offset size;
    int expected = world_rank == 0 ? MPI_ERR_IO : MPI_SUCCESS;
    CHECK_ERROR(MPI_File_read_at(file, 0, seen, 100, MPI_BYTE, MPI_STATUS_IGNORE), expected);
    CHECK_ERROR(MPI_File_get_size(file, &size), expected);
    OK(MPI_File_close(&file));
}

/* Whichever call learns that the server is full, one does. */
static void test_full_server(void)
{
    MPI_File file = open_file("full", CREATE);
    int error = MPI_SUCCESS;
    for (int index = 0; index < 32 && !error && world_rank == 1; index++)
        error = MPI_File_write(file, mine, CAPACITY, MPI_BYTE, MPI_STATUS_IGNORE);
    int late = MPI_File_close(&file);
    if (world_rank == 1)
        CHECK_ERROR(error ? error : late, MPI_ERR_NO_SPACE);
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {
        {"writes", test_writes},
        {"sync", test_sync},
        {"close", test_close},
        {"sizes", test_sizes},
        {"names", test_names},
        {"folders", test_folders},
        {"atomic", test_atomic},
        {"atomic-is-refused", test_atomic_is_refused},
        {"writes-are-refused", test_writes_are_refused},
        {"hidden-growth", test_hidden_growth},
        {"full-server", test_full_server},
        {"failure-reaches-all", test_failure_reaches_all},
    };
    test_start();
    CHECK(count > 4);
    state = test_seed();
    server = open(words[1], O_RDONLY | O_DIRECTORY);
    CHECK_EQUAL(chdir(words[2 + world_rank % 2]), 0);
    for (char **word = words + 4; *word; word++) {
        int index = 0;
        while (strcmp(parts[index].name, *word) != 0)
            CHECK(++index < LENGTH_OF(parts));
        parts[index].run();
    }
    return test_end();
}
