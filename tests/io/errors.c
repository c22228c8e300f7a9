/* Each failure has the right class, on the right ranks, and leaves the file usable.
 *
 * run: 1 3
 * run: 2 DUNLIN_TRANSPORTS=tcp
 */
#include <signal.h>
#include <sys/resource.h>

#include "scratch.h"

enum { BYTES = 20000, NEW = MPI_MODE_CREATE | MPI_MODE_RDWR };

static char data[BYTES];

static int try_open(const char *name, int mode)
{
    MPI_File file;
    int code = MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file);
    CHECK(file == MPI_FILE_NULL);
    return code;
}

static void check_explanation(int code, const char *expected)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    CHECK(strstr(text, expected));
}

/* The communicator's handler is still fatal: these errors belong to MPI_FILE_NULL. */
static void test_open(void)
{
    CHECK_ERROR(try_open("absent", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
    CHECK_ERROR(try_open("absent/data", NEW), MPI_ERR_NO_SUCH_FILE);
    check_explanation(try_open("absent/data", NEW), "cannot create 'absent/data': No such file");
    CHECK_ERROR(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    CHECK_ERROR(try_open("/dev/null/data", NEW), MPI_ERR_BAD_FILE);
    CHECK_ERROR(try_open("ufs:", NEW), MPI_ERR_BAD_FILE);
    CHECK_ERROR(try_open(NULL, NEW), MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_sync(MPI_FILE_NULL), MPI_ERR_FILE);
    CHECK_ERROR(MPI_File_delete("absent", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    const int modes[] = {0, MPI_MODE_RDONLY | MPI_MODE_RDWR, MPI_MODE_RDONLY | MPI_MODE_CREATE,
                         MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL, NEW | 1 << 20};
    for (int index = 0; index < LENGTH_OF(modes); index++)
        CHECK_ERROR(try_open("data", modes[index]), MPI_ERR_AMODE);
    MPI_File file = open_temporary();
    CHECK_ERROR(try_open("data", NEW | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS);
    if (world_size > 1) {
        CHECK_ERROR(try_open(world_rank == 1 ? "absent" : "data", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
        CHECK_ERROR(try_open("data", world_rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR), MPI_ERR_NOT_SAME);
    }
    OK(MPI_File_close(&file));
}

static void test_modes(void)
{
    MPI_File file = open_file("data", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
    CHECK_ERROR(MPI_File_read_shared(file, data, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_ACCESS);
    CHECK_ERROR(MPI_File_write(file, data, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK_ERROR(MPI_File_seek_shared(file, 0, MPI_SEEK_SET), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL), MPI_ERR_ARG);
    OK(MPI_File_close(&file));
    file = open_file("data", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
    CHECK_ERROR(MPI_File_write_all(file, data, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY);
    CHECK_ERROR(MPI_File_set_size(file, 1), MPI_ERR_READ_ONLY);
    OK(MPI_File_close(&file));
}

static void test_arguments(MPI_File file)
{
    MPI_Status *ignore = MPI_STATUS_IGNORE;
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    CHECK_ERROR(MPI_File_write_at(file, -1, data, 1, MPI_INT, ignore), MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_write_at(file, INT64_MAX, data, 1, MPI_INT, ignore), MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_write(file, data, 3, MPI_BYTE, ignore), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_File_write(file, data, -1, MPI_INT, ignore), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_File_write(file, NULL, 1, MPI_INT, ignore), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_File_seek(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_seek(file, 0, -5), MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_seek_shared(file, -1, MPI_SEEK_END), MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_set_size(file, world_rank - 1), MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_read_all_end(file, data, ignore), MPI_ERR_IO);
    OK(MPI_File_read_all_begin(file, data, 1, MPI_INT));
    CHECK_ERROR(MPI_File_write_all_begin(file, data, 1, MPI_INT), MPI_ERR_IO);
    CHECK_ERROR(MPI_File_read_ordered_end(file, data, ignore), MPI_ERR_IO);
    CHECK_ERROR(MPI_File_close(&file), MPI_ERR_IO);
    OK(MPI_File_read_all_end(file, data, ignore));
    if (world_size == 1)
        return;
    CHECK_ERROR(MPI_File_set_size(file, world_rank), MPI_ERR_NOT_SAME);
    CHECK_ERROR(MPI_File_set_atomicity(file, world_rank), MPI_ERR_NOT_SAME);
    CHECK_ERROR(MPI_File_seek_shared(file, world_rank, MPI_SEEK_SET), MPI_ERR_NOT_SAME);
    CHECK_ERROR(world_rank ? MPI_File_read_all(file, data, 1, MPI_INT, ignore)
                           : MPI_File_write_all(file, data, 1, MPI_INT, ignore),
                MPI_ERR_NOT_SAME);
    const char *datarep = world_rank ? "native" : "external32";
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, datarep, MPI_INFO_NULL), MPI_ERR_NOT_SAME);
}

static int try_view(MPI_File file, int first, int first_length, int second, int second_length)
{
    MPI_Datatype filetype;
    MPI_Type_indexed(2, (int[]){first_length, second_length}, (int[]){first, second}, MPI_CHAR, &filetype);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_CHAR, filetype, "native", MPI_INFO_NULL), MPI_ERR_TYPE);
    MPI_Type_commit(&filetype);
    int code = MPI_File_set_view(file, 0, MPI_CHAR, filetype, "native", MPI_INFO_NULL);
    MPI_Type_free(&filetype);
    return code;
}

static void test_views(MPI_File file)
{
    CHECK_ERROR(MPI_File_set_view(file, -9, MPI_INT, MPI_INT, "native", MPI_INFO_NULL), MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_CHAR, "native", MPI_INFO_NULL), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "odd", MPI_INFO_NULL),
                MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK_ERROR(try_view(file, -1, 1, 2, 1), MPI_ERR_IO);
    CHECK_ERROR(try_view(file, 3, 1, 0, 1), MPI_ERR_IO);
    CHECK_ERROR(try_view(file, 0, 2, 1, 2), MPI_ERR_IO);
    OK(try_view(file, 0, 0, 0, 0));
    CHECK_ERROR(MPI_File_write(file, "a", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_IO);

    OK(try_view(file, 0, 1, 1, 1));
    OK(MPI_File_write_all(file, "abcdef", 6, MPI_CHAR, MPI_STATUS_IGNORE));
    MPI_File reader = open_file("data", MPI_MODE_RDONLY);
    char text[9] = "";
    OK(try_view(reader, 0, 2, 1, 2));
    OK(MPI_File_read_all(reader, text, 8, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK_EQUAL(strcmp(text, "abbcdeef"), 0);
    OK(MPI_File_close(&reader));
}

static int extent_of_bytes(MPI_Datatype datatype, MPI_Aint *extent, void *state)
{
    (void)state;
    *extent = 1;
    return datatype == MPI_DOUBLE ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static int fail_on_rank_0(void *buffer, MPI_Datatype datatype, MPI_Count count, void *stored,
                          MPI_Offset position, void *state)
{
    (void)datatype;
    (void)state;
    memcpy(stored, (char *)buffer + position, count);
    return world_rank == 0 ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static void test_representations(MPI_File file)
{
    CHECK_ERROR(MPI_Register_datarep("native", NULL, NULL, extent_of_bytes, NULL), MPI_ERR_DUP_DATAREP);
    CHECK_ERROR(MPI_Register_datarep("frail", NULL, NULL, NULL, NULL), MPI_ERR_ARG);
    OK(MPI_Register_datarep_c("frail", MPI_CONVERSION_FN_NULL_C, fail_on_rank_0, extent_of_bytes, NULL));
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_DOUBLE, MPI_DOUBLE, "frail", MPI_INFO_NULL),
                MPI_ERR_CONVERSION);
    MPI_Datatype filetype;
    MPI_Type_vector(BYTES, 1, world_size, MPI_BYTE, &filetype);
    MPI_Type_commit(&filetype);
    OK(MPI_File_set_view(file, world_rank, MPI_BYTE, filetype, "frail", MPI_INFO_NULL));
    MPI_Type_free(&filetype);
    MPI_Status status;
    CHECK_ERROR(MPI_File_write_all(file, data, BYTES, MPI_BYTE, &status),
                world_rank == 0 ? MPI_ERR_CONVERSION : MPI_SUCCESS);
    CHECK_EQUAL(count_of(&status, MPI_BYTE), world_rank == 0 ? 0 : BYTES);
    OK(MPI_File_read_at(file, 0, data, 1, MPI_BYTE, &status));
    CHECK_ERROR(MPI_File_read_at(file, 0, data, 1, MPI_INT, &status), MPI_ERR_CONVERSION);
}

/* The limit cuts the last run of the last rank, whichever rank writes it for them. */
static void test_short_write(MPI_File file)
{
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    view_round_robin(file, 10, world_size);
    set_hint(file, "cb_buffer_size", 4096);
    bool is_last = world_rank == world_size - 1;
    CHECK_EQUAL(setrlimit(RLIMIT_FSIZE, &(struct rlimit){BYTES * world_size - 3, usual.rlim_max}), 0);
    MPI_Status statuses[2];
    int codes[] = {MPI_File_write_at_all(file, 0, data, BYTES, MPI_BYTE, &statuses[0]),
                   MPI_File_write_at(file, 0, data, BYTES, MPI_BYTE, &statuses[1])};
    setrlimit(RLIMIT_FSIZE, &usual);
    for (int index = 0; index < LENGTH_OF(codes); index++) {
        CHECK_ERROR(codes[index], is_last ? MPI_ERR_NO_SPACE : MPI_SUCCESS);
        CHECK_EQUAL(count_of(&statuses[index], MPI_BYTE), is_last ? BYTES - 3 : BYTES);
    }
}

static void refuse_signal(int number)
{
    _exit(128 + number);
}

/* The handler ends the program, as gfortran's does. The file is longer than the limit already. */
static void test_size_limit(MPI_File file)
{
    enum { LIMIT = 1000, PRESENT = 4 * BYTES };
    MPI_Status *ignore = MPI_STATUS_IGNORE;
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, refuse_signal);
    OK(MPI_File_set_size(file, PRESENT));
    view_round_robin(file, 10, world_size);
    CHECK_EQUAL(setrlimit(RLIMIT_FSIZE, &(struct rlimit){LIMIT, usual.rlim_max}), 0);
    MPI_Request request;
    OK(MPI_File_iwrite_at_all(file, LIMIT, data, BYTES, MPI_BYTE, &request));
    int codes[] = {
        MPI_Wait(&request, ignore),
        MPI_File_write_at(file, LIMIT, data, 1, MPI_BYTE, ignore),
        MPI_File_write_shared(file, data, BYTES, MPI_BYTE, ignore),
        MPI_File_write_ordered(file, data, BYTES, MPI_BYTE, ignore),
        MPI_File_preallocate(file, PRESENT + 1),
        MPI_File_set_size(file, PRESENT + 1),
    };
    int shortening = MPI_File_set_size(file, PRESENT - 1);
    setrlimit(RLIMIT_FSIZE, &usual);
    for (int index = 0; index < LENGTH_OF(codes); index++)
        CHECK_ERROR(codes[index], MPI_ERR_NO_SPACE);
    CHECK(last_error_mentions(MPI_ERR_NO_SPACE, "ulimit -f"));
    OK(shortening);
    CHECK(signal(SIGXFSZ, SIG_DFL) == refuse_signal);
}

static int one_byte(MPI_Datatype datatype, MPI_Aint *extent, void *state)
{
    (void)datatype, (void)state;
    *extent = 1;
    return MPI_SUCCESS;
}

/* Arguments that differ, but that a hash or a sum could take for the same. */
static void test_close_disagreements(MPI_File file)
{
    char longest[MPI_MAX_DATAREP_STRING] = "";
    memset(longest, 'a', sizeof longest - 1);
    longest[sizeof longest - 2] = world_rank ? 'b' : 'c';
    const char *names[] = {world_rank ? "ba" : "a\xe4", longest};
    for (int index = 0; index < LENGTH_OF(names); index++) {
        OK(MPI_Register_datarep(names[index], MPI_CONVERSION_FN_NULL, MPI_CONVERSION_FN_NULL, one_byte,
                                NULL));
        CHECK_ERROR(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, names[index], MPI_INFO_NULL),
                    MPI_ERR_NOT_SAME);
    }
    const MPI_Offset third = (MPI_Offset)UINT64_C(0xaaaaaaaaaaaaaaab); /* three times this wraps to 1 */
    CHECK_ERROR(MPI_File_seek_shared(file, world_rank ? third : 0, world_rank ? MPI_SEEK_SET : MPI_SEEK_CUR),
                MPI_ERR_NOT_SAME);
    CHECK_ERROR(MPI_File_seek_shared(file, 0, world_rank ? -77 : MPI_SEEK_END), MPI_ERR_NOT_SAME);
}

/* A long has four bytes in external32. The last rank's does not fit, and the others write theirs. */
static void test_value_that_does_not_fit(MPI_File file)
{
    bool is_last = world_rank == world_size - 1;
    long values[] = {1, is_last ? 1L << 31 : 2};
    MPI_Datatype filetype;
    MPI_Type_vector(2, 1, world_size, MPI_LONG, &filetype);
    MPI_Type_commit(&filetype);
    OK(MPI_File_set_view(file, (MPI_Offset)4 * world_rank, MPI_LONG, filetype, "external32", MPI_INFO_NULL));
    MPI_Type_free(&filetype);
    MPI_Status statuses[3];
    int codes[] = {MPI_File_write_at(file, 0, values, 2, MPI_LONG, &statuses[0]),
                   MPI_File_write_at_all(file, 0, values, 2, MPI_LONG, &statuses[1]),
                   MPI_File_write_ordered(file, values, 2, MPI_LONG, &statuses[2])};
    for (int index = 0; index < LENGTH_OF(codes); index++) {
        CHECK_ERROR(codes[index], is_last ? MPI_ERR_CONVERSION : MPI_SUCCESS);
        CHECK_EQUAL(count_of(&statuses[index], MPI_LONG), is_last ? 0 : 2);
    }
}

/* The pointer must not wrap around to the start of the file. */
static void test_greatest_shared_pointer(MPI_File file)
{
    view_round_robin(file, 1, 1);
    OK(MPI_File_seek_shared(file, INT64_MAX - 1, MPI_SEEK_SET));
    for (int turn = 0; turn < 3; turn++) {
        CHECK_ERROR(MPI_File_write_shared(file, data, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_ARG);
        CHECK_ERROR(MPI_File_write_ordered(file, data, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    }
}

static int handled;

static void count_error(MPI_File *file, int *code, ...)
{
    CHECK(*file != MPI_FILE_NULL);
    CHECK_ERROR(*code, MPI_ERR_NO_SPACE);
    handled++;
}

static void test_full_device(void)
{
    MPI_Errhandler handler;
    MPI_File_create_errhandler(count_error, &handler);
    MPI_File file = open_file("/dev/full", MPI_MODE_WRONLY);
    MPI_File_set_errhandler(file, handler);
    MPI_Errhandler_free(&handler);
    view_round_robin(file, 10, world_size);
    MPI_Request request;
    MPI_Status status;
    OK(MPI_File_iwrite_all(file, data, BYTES, MPI_BYTE, &request));
    CHECK_ERROR(MPI_Wait(&request, &status), MPI_ERR_NO_SPACE);
    CHECK_EQUAL(count_of(&status, MPI_BYTE), 0);
    OK(MPI_File_sync(file));
    if (world_rank == 0) {
        OK(MPI_File_iwrite(file, data, 1, MPI_BYTE, &request));
        OK(MPI_Request_free(&request));
    }
    CHECK_ERROR(MPI_File_close(&file), MPI_ERR_NO_SPACE);
    CHECK(file == MPI_FILE_NULL);
    CHECK_EQUAL(handled, 2);
}

int main(void)
{
    test_start();
    scratch_enter();
    test_open();
    test_modes();
    MPI_File file = open_temporary();
    test_arguments(file);
    test_views(file);
    test_representations(file);
    test_short_write(file);
    test_size_limit(file);
    if (world_size > 1)
        test_close_disagreements(file);
    test_value_that_does_not_fit(file);
    test_greatest_shared_pointer(file);
    OK(MPI_File_close(&file));
    test_full_device();
    scratch_leave();
    return test_end();
}
