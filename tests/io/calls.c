/* Modes, sizes, hints, the shared pointer, atomic mode, and what nonblocking calls promise.
 *
 * run: 1 4
 * run: 3 DUNLIN_TRANSPORTS=tcp
 */
#include <pthread.h>
#include <stddef.h>

#include "scratch.h"

static MPI_Offset size_of_file(MPI_File file)
{
    MPI_Offset size;
    OK(MPI_File_get_size(file, &size));
    return size;
}

static void check_shared_position(MPI_File file, MPI_Offset expected)
{
    MPI_Offset offset;
    MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_File_get_position_shared(file, &offset));
    CHECK_EQUAL(offset, expected);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void check_hint(MPI_File file, const char *key, const char *expected)
{
    MPI_Info info;
    char value[100] = "";
    int length = sizeof value;
    int flag;
    OK(MPI_File_get_info(file, &info));
    MPI_Info_get_string(info, key, &length, value, &flag);
    CHECK_EQUAL(strcmp(value, expected), 0);
    MPI_Info_free(&info);
}

static void test_names_and_hints(void)
{
    MPI_File file;
    MPI_Info info = info_of("file_perm", "0600");
    MPI_Info_set(info, "cb_buffer_size", "nonsense");
    MPI_Info_set(info, "unknown", "1");
    int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_UNIQUE_OPEN;
    OK(MPI_File_open(MPI_COMM_WORLD, "ufs:at 12:30", mode, info, &file));
    MPI_Info_free(&info);
    struct stat status;
    CHECK_EQUAL(stat("at 12:30", &status), 0);
    CHECK_EQUAL(status.st_mode & 0777, 0600);
    check_hint(file, "filename", "ufs:at 12:30");
    check_hint(file, "cb_buffer_size", "1048576");
    check_hint(file, "unknown", "");
    set_hint(file, "cb_buffer_size", 4096);
    check_hint(file, "cb_buffer_size", "4096");
    int number;
    OK(MPI_File_get_amode(file, &number));
    CHECK_EQUAL(number, mode);
    MPI_Group group;
    OK(MPI_File_get_group(file, &group));
    OK(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL);
    MPI_Group_rank(group, &number);
    CHECK_EQUAL(number, world_rank);
    MPI_Group_free(&group);
    if (world_rank == 0)
        OK(MPI_File_delete("nfs:at 12:30", MPI_INFO_NULL));
}

static void test_sizes_and_append(void)
{
    MPI_File file = open_temporary();
    OK(MPI_File_write_at_all(file, 0, "abc", 3, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_preallocate(file, 5000));
    OK(MPI_File_preallocate(file, 0));
    OK(MPI_File_preallocate(file, 2));
    OK(MPI_File_sync(file));
    CHECK_EQUAL(size_of_file(file), 5000);
    OK(MPI_File_set_size(file, 2));
    MPI_File appended = open_file("data", MPI_MODE_WRONLY | MPI_MODE_APPEND);
    check_shared_position(appended, 2);
    OK(MPI_File_write_all(appended, "z", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_write_at_all(appended, 0, "y", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&appended));
    char text[8] = "";
    read_plainly(text, sizeof text - 1);
    CHECK_EQUAL(strcmp(text, "ybz"), 0);

    const MPI_Offset far = INT64_C(5) << 30;
    OK(MPI_File_write_at_all(file, far, "far", 3, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK_EQUAL(size_of_file(file), far + 3);
    CHECK_EQUAL(chdir("/"), 0);
    OK(MPI_File_close(&file));
    CHECK_EQUAL(chdir(scratch_folder), 0);
    CHECK_EQUAL(access("data", F_OK), -1);
}

/* Every record lands once, and each rank's are in the order of its calls. */
static void test_shared_pointer(void)
{
    enum { RECORDS = 60 };
    MPI_File file = open_temporary();
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    int records[RECORDS];
    MPI_Request requests[RECORDS];
    for (int index = 0; index < RECORDS; index++) {
        records[index] = world_rank * RECORDS + index;
        requests[index] = MPI_REQUEST_NULL;
        OK(index % 4 ? MPI_File_iwrite_shared(file, &records[index], 1, MPI_INT, &requests[index])
                     : MPI_File_write_shared(file, &records[index], 1, MPI_INT, MPI_STATUS_IGNORE));
    }
    OK(MPI_Waitall(RECORDS, requests, MPI_STATUSES_IGNORE));
    int total = RECORDS * world_size;
    check_shared_position(file, total);
    int *all = test_allocate(total * sizeof *all);
    int *seen = test_allocate(world_size * sizeof *seen);
    CHECK_EQUAL(read_plainly(all, total * sizeof *all), total * sizeof *all);
    for (int index = 0; index < total; index++)
        CHECK_EQUAL(all[index] % RECORDS, seen[all[index] / RECORDS]++);
    free(all);
    free(seen);

    OK(MPI_File_seek_shared(file, -total, MPI_SEEK_END));
    OK(MPI_File_iread_shared(file, records, 1, MPI_INT, requests));
    OK(MPI_File_read_shared(file, records + 1, RECORDS - 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_Wait(requests, MPI_STATUS_IGNORE));
    int sum = 0;
    for (int index = 0; index < RECORDS; index++)
        sum += records[index];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(sum, total * (total - 1) / 2);
    OK(MPI_File_seek_shared(file, -3, MPI_SEEK_CUR));
    check_shared_position(file, total - 3);
    OK(MPI_File_close(&file));
}

/* Rank r gives r letters, and then one number in another view. */
static void test_ordered_and_sequential(void)
{
    char letters[100];
    memset(letters, 'a' + world_rank, sizeof letters);
    MPI_File file = open_file("data", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
    OK(MPI_File_write_ordered(file, letters, world_rank, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL));
    OK(MPI_File_write_ordered_begin(file, &world_rank, 1, MPI_INT));
    OK(MPI_File_write_ordered_end(file, &world_rank, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));

    int length = world_size * (world_size - 1) / 2;
    CHECK_EQUAL(read_plainly(letters, sizeof letters), length + 4 * world_size);
    CHECK_EQUAL(letters[length + 4 * world_rank + 3], world_rank);
    file = open_file("data", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
    MPI_Status status;
    OK(MPI_File_read_ordered_begin(file, letters, world_rank, MPI_CHAR));
    OK(MPI_File_read_ordered_end(file, letters, &status));
    CHECK_EQUAL(count_of(&status, MPI_CHAR), world_rank);
    for (int index = 0; index < world_rank; index++)
        CHECK_EQUAL(letters[index], 'a' + world_rank);
    OK(MPI_File_read_ordered(file, letters, 4 * world_size, MPI_CHAR, &status));
    CHECK_EQUAL(count_of(&status, MPI_CHAR), world_rank == 0 ? 4 * world_size : 0);
    OK(MPI_File_close(&file));
}

static void test_pipe(void)
{
    int ends[2];
    char text[32];
    CHECK_EQUAL(pipe(ends), 0);
    snprintf(text, sizeof text, "/proc/self/fd/%d", ends[1]);
    MPI_File file;
    OK(MPI_File_open(MPI_COMM_SELF, text, MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL, MPI_INFO_NULL, &file));
    OK(MPI_File_write_shared(file, "pipe", 5, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_sync(file));
    OK(MPI_File_close(&file));
    CHECK_EQUAL(read(ends[0], text, sizeof text), 5);
    CHECK_EQUAL(strcmp(text, "pipe"), 0);
    close(ends[0]);
    close(ends[1]);
}

/* Each rank's part is longer than a pipe writes in one piece. */
static void test_ordered_pipe(void)
{
    enum { BYTES = 5000, ROUNDS = 40 };
    char part[BYTES];
    int reader = -1;
    if (world_rank == 0) {
        CHECK_EQUAL(mkfifo("fifo", 0600), 0);
        reader = open("fifo", O_RDWR);
    }
    MPI_File file = open_file("fifo", MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE);
    for (int round = 0; round < ROUNDS; round++) {
        memset(part, world_rank, BYTES);
        OK(MPI_File_write_ordered(file, part, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
        MPI_Barrier(MPI_COMM_WORLD);
        for (int rank = 0; rank < world_size && world_rank == 0; rank++) {
            CHECK_EQUAL(read(reader, part, BYTES), BYTES);
            CHECK(part[0] == rank && part[BYTES - 1] == rank);
        }
    }
    OK(MPI_File_close(&file));
    if (world_rank == 0)
        close(reader);
}

static void test_view_queries(void)
{
    MPI_File file = open_temporary();
    MPI_Datatype filetype;
    MPI_Type_vector(3, 1, 2, MPI_LONG, &filetype);
    MPI_Type_commit(&filetype);
    OK(MPI_File_set_view(file, 9, MPI_LONG, filetype, "external32", MPI_INFO_NULL));
    MPI_Type_free(&filetype);
    MPI_Offset displacement;
    MPI_Datatype etype;
    char datarep[MPI_MAX_DATAREP_STRING];
    OK(MPI_File_get_view(file, &displacement, &etype, &filetype, datarep));
    CHECK(displacement == 9 && etype == MPI_LONG && strcmp(datarep, "external32") == 0);
    MPI_Count extent;
    OK(MPI_File_get_type_extent_c(file, filetype, &extent));
    CHECK_EQUAL(extent, 5 * 4);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    MPI_Aint native_extent;
    OK(MPI_File_get_type_extent(file, filetype, &native_extent));
    CHECK_EQUAL(native_extent, 5 * sizeof(long));
    MPI_Type_free(&filetype);
    OK(MPI_File_close(&file));
}

struct record {
    char letter;
    double number;
};

static int packed_extent(MPI_Datatype datatype, MPI_Aint *extent, void *state)
{
    (void)state;
    MPI_Aint bound;
    return MPI_Type_get_extent(datatype, &bound, extent);
}

/* Serves both directions: `state` says whether the next access is a write. */
static int convert_records(void *buffer, MPI_Datatype datatype, int count, void *stored, MPI_Offset position,
                           void *state)
{
    int size;
    OK(MPI_Type_size(datatype, &size));
    CHECK(size == 9 && count % 2 == 0 && position % 2 == 0);
    struct record *first = (struct record *)buffer + position / 2;
    int bytes = count / 2 * size;
    return *(bool *)state ? MPI_Pack(first, count / 2, datatype, stored, bytes, &(int){0}, MPI_COMM_SELF)
                          : MPI_Unpack(stored, bytes, &(int){0}, first, count / 2, datatype, MPI_COMM_SELF);
}

static bool is_writing;

/* Records of mixed types, several times as long as any buffer on the way, which so ends within one. */
static void test_long_conversion(const char *datarep)
{
    enum { RECORDS = 120000 };
    struct record *records = test_allocate(RECORDS * sizeof *records);
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct record, number)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    for (int index = 0; index < RECORDS; index++)
        records[index] = (struct record){(char)(index % 100), index + world_rank};
    MPI_File file = open_temporary();
    MPI_Datatype filetype;
    MPI_Type_contiguous(1000, MPI_BYTE, &filetype);
    filetype = with_extent(filetype, (MPI_Aint)1000 * world_size);
    OK(MPI_File_set_view(file, (MPI_Offset)1000 * world_rank, MPI_BYTE, filetype, datarep, MPI_INFO_NULL));
    MPI_Type_free(&filetype);
    is_writing = true;
    OK(MPI_File_write_all(file, records, RECORDS, type, MPI_STATUS_IGNORE));
    memset(records, 0, RECORDS * sizeof *records);
    is_writing = false;
    MPI_Request request;
    MPI_Status status;
    OK(MPI_File_iread_at_all(file, 0, records, RECORDS, type, &request));
    MPI_Type_free(&type);
    OK(MPI_Wait(&request, &status));
    CHECK_EQUAL(count_of(&status, MPI_BYTE), 9 * RECORDS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQUAL(size_of_file(file), 9 * RECORDS * world_size);
    for (int index = 0; index < RECORDS; index++)
        CHECK(records[index].letter == index % 100 && records[index].number == index + world_rank);
    OK(MPI_File_close(&file));
    free(records);
}

/* Each rank starts its calls only after the one before has returned from them. */
static void test_nonblocking_calls_do_not_wait(void)
{
    enum { CALLS = 3, BYTES = 50000 };
    static char data[CALLS][BYTES];
    MPI_Request requests[CALLS];
    MPI_File file = open_temporary();
    view_round_robin(file, 10, world_size);
    set_hint(file, "cb_buffer_size", 30000);
    if (world_rank > 0)
        MPI_Recv(NULL, 0, MPI_INT, world_rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int call = 0; call < CALLS; call++) {
        memset(data[call], call * world_size + world_rank, BYTES);
        OK(MPI_File_iwrite_all(file, data[call], BYTES, MPI_BYTE, &requests[call]));
    }
    if (world_rank + 1 < world_size)
        MPI_Send(NULL, 0, MPI_INT, world_rank + 1, 0, MPI_COMM_WORLD);
    for (int call = CALLS - 1; call >= 0; call--)
        OK(MPI_Wait(&requests[call], MPI_STATUS_IGNORE));
    int size = CALLS * BYTES * world_size;
    char *all = test_allocate(size);
    CHECK_EQUAL(read_plainly(all, size), size);
    for (int offset = 0; offset < size; offset++)
        CHECK_EQUAL(all[offset], offset / (BYTES * world_size) * world_size + offset / 10 % world_size);
    free(all);
    OK(MPI_File_close(&file));
}

enum { SCATTERED_BYTES = 200 };

static void *write_and_inspect(void *argument)
{
    static _Atomic int writers;
    MPI_File file = argument;
    char letter = (char)(1 + 2 * world_rank + writers++);
    char data[SCATTERED_BYTES];
    for (int turn = 0; turn < 40; turn++) {
        memset(data, letter, sizeof data);
        OK(MPI_File_write_at(file, 0, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(file, 0, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK_EQUAL(memcmp(data, data + 1, sizeof data - 1), 0);
    }
    return NULL;
}

/* Two threads of each rank write the same scattered bytes, and must never see a mixture. */
static void test_atomic_mode(void)
{
    MPI_File file = open_temporary();
    MPI_Datatype filetype;
    MPI_Type_dup(MPI_BYTE, &filetype);
    filetype = with_extent(filetype, 2);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, filetype, "native", MPI_INFO_NULL));
    MPI_Type_free(&filetype);
    int flag;
    OK(MPI_File_get_atomicity(file, &flag));
    CHECK_EQUAL(flag, 0);
    OK(MPI_File_set_atomicity(file, 1 + world_rank));
    OK(MPI_File_get_atomicity(file, &flag));
    CHECK_EQUAL(flag, 1);
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, write_and_inspect, file), 0);
    write_and_inspect(file);
    pthread_join(thread, NULL);
    OK(MPI_File_close(&file));
}

int main(void)
{
    test_start_threads(MPI_THREAD_MULTIPLE);
    scratch_enter();
    test_names_and_hints();
    test_sizes_and_append();
    test_shared_pointer();
    test_ordered_and_sequential();
    test_pipe();
    test_ordered_pipe();
    test_view_queries();
    OK(MPI_Register_datarep("packed", convert_records, convert_records, packed_extent, &is_writing));
    test_long_conversion("packed");
    test_long_conversion("external32");
    test_nonblocking_calls_do_not_wait();
    test_atomic_mode();
    scratch_leave();
    return test_end();
}
