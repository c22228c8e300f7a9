/* Every kind of access to a file, in every representation, with buffers on a GPU.
 *
 * run: 2 5
 * run: 2 5 DUNLIN_TRANSPORTS=tcp
 */
#include "../io/scratch.h"
#include "buffers.h"

enum { SHORT = 1024, LONG = 270080, RUN = 16 };
enum access { AT, INDIVIDUAL, NONBLOCKING, ALL, NONBLOCKING_ALL, SPLIT, ORDERED, SHARED, ACCESSES };

static const char *const representations[] = {"native", "external32", "negated"};
static uint64_t state;
static enum layout layout_in_use;

/* It reads and writes the buffer on the host, as a program's function does. */
static int convert(bool is_write, int *buffer, int count, int *stored, MPI_Offset first)
{
    for (int i = 0; i < count; i++) {
        int *value = &buffer[place_of(layout_in_use, (int)first + i)];
        *(is_write ? &stored[i] : value) = -*(is_write ? value : &stored[i]);
    }
    return MPI_SUCCESS;
}

static int read_negated(void *buffer, MPI_Datatype datatype, int count, void *stored, MPI_Offset first,
                        void *unused)
{
    (void)datatype, (void)unused;
    return convert(false, buffer, count, stored, first);
}

static int write_negated(void *buffer, MPI_Datatype datatype, int count, void *stored, MPI_Offset first,
                         void *unused)
{
    (void)datatype, (void)unused;
    return convert(true, buffer, count, stored, first);
}

static int extent_of(MPI_Datatype datatype, MPI_Aint *extent, void *unused)
{
    (void)datatype, (void)unused;
    *extent = sizeof(int);
    return MPI_SUCCESS;
}

/* With the shared pointer each rank has a block of the file; otherwise short runs go round the ranks. */
static void set_view(MPI_File file, enum access access, int representation)
{
    MPI_Datatype filetype;
    MPI_Type_contiguous(RUN, MPI_INT, &filetype);
    MPI_Datatype run = filetype;
    MPI_Type_create_resized(run, 0, RUN * sizeof(int) * (access >= ORDERED ? 1 : world_size), &filetype);
    MPI_Type_commit(&filetype);
    MPI_Offset start = access >= ORDERED ? 0 : RUN * sizeof(int) * world_rank;
    OK(MPI_File_set_view(file, start, MPI_INT, filetype, representations[representation], MPI_INFO_NULL));
    MPI_Type_free(&run);
    MPI_Type_free(&filetype);
}

#define EITHER(write, read, ...)                                                                             \
    (is_write ? MPI_File_##write(file, __VA_ARGS__) : MPI_File_##read(file, __VA_ARGS__))

static int transfer(MPI_File file, enum access access, bool is_write, int *buffer, int count,
                    MPI_Datatype datatype, MPI_Status *status)
{
    MPI_Request request;
    int error = MPI_SUCCESS;
    switch (access) {
    case AT:
        return EITHER(write_at, read_at, 0, buffer, count, datatype, status);
    case INDIVIDUAL:
        return EITHER(write, read, buffer, count, datatype, status);
    case NONBLOCKING:
        OK(EITHER(iwrite, iread, buffer, count, datatype, &request));
        return MPI_Wait(&request, status);
    case ALL:
        return EITHER(write_all, read_all, buffer, count, datatype, status);
    case NONBLOCKING_ALL:
        OK(EITHER(iwrite_at_all, iread_at_all, 0, buffer, count, datatype, &request));
        return MPI_Wait(&request, status);
    case SPLIT:
        OK(EITHER(write_all_begin, read_all_begin, buffer, count, datatype));
        return EITHER(write_all_end, read_all_end, buffer, status);
    case ORDERED:
        return EITHER(write_ordered, read_ordered, buffer, count, datatype, status);
    default:
        for (int turn = 0; turn < world_size; turn++) {
            if (turn == world_rank)
                error = EITHER(write_shared, read_shared, buffer, count, datatype, status);
            MPI_Barrier(MPI_COMM_WORLD);
        }
        return error;
    }
}

static void check_file(enum access access, int representation, int count)
{
    size_t bytes = sizeof(int) * count * world_size;
    int *stored = test_allocate(bytes);
    CHECK_EQUAL(read_plainly(stored, bytes), bytes);
    for (int number = 0; number < count; number++) {
        int value = value_of(world_rank, place_of(layout_in_use, number));
        int at = access >= ORDERED ? world_rank * count + number
                                   : (number / RUN * world_size + world_rank) * RUN + number % RUN;
        CHECK_EQUAL(stored[at], representation == 0   ? value
                                : representation == 1 ? (int)__builtin_bswap32(value)
                                                      : -value);
    }
    free(stored);
}

static void check_buffer(const int *buffer, int count, int filled)
{
    int *expected = values_of(-1, SPREAD * count);
    for (int number = 0; number < filled; number++)
        expected[place_of(layout_in_use, number)] = value_of(world_rank, place_of(layout_in_use, number));
    CHECK_DEVICE_EQUAL(buffer, expected, sizeof(int) * SPREAD * count);
    free(expected);
}

/* A contiguous buffer is many items, and the others are one. */
static void test_access(enum access access, int representation, int count, enum allocator allocator)
{
    layout_in_use = random_below(&state, LAYOUTS);
    MPI_Datatype whole = type_of(layout_in_use, count);
    MPI_Datatype datatype = layout_in_use == CONTIGUOUS ? MPI_INT : whole;
    int items = layout_in_use == CONTIGUOUS ? count : 1;
    int *written = device_values_of(allocator, world_rank, SPREAD * count);
    int *read = device_values_of(allocator, -1, SPREAD * count);
    MPI_File file = open_temporary();
    MPI_Status status;
    int64_t before = copies_and_kernels();
    for (int is_write = true; is_write >= 0; is_write--) {
        set_view(file, access, representation);
        OK(transfer(file, access, is_write, is_write ? written : read, items, datatype, &status));
        CHECK_EQUAL(count_of(&status, MPI_INT), count);
        OK(MPI_File_sync(file));
        check_file(access, representation, count);
    }
    CHECK_AT_MOST(copies_and_kernels() - before, count == SHORT ? 3 : 5);
    check_buffer(read, count, count);
    OK(MPI_File_close(&file));
    device_free(allocator, written);
    device_free(allocator, read);
    MPI_Type_free(&whole);
}

/* A read that meets the end of the file delivers what there was, and leaves the rest alone. */
static void test_short_read(enum access access, int representation)
{
    layout_in_use = CONTIGUOUS;
    int *written = device_values_of(FROM_DEVICE, world_rank, SHORT);
    int *read = device_values_of(FROM_DEVICE, -1, SPREAD * 2 * SHORT);
    MPI_File file = open_temporary();
    MPI_Status status;
    set_view(file, access, representation);
    OK(transfer(file, access, true, written, SHORT, MPI_INT, &status));
    OK(MPI_File_sync(file));
    set_view(file, access, representation);
    OK(transfer(file, access, false, read, 2 * SHORT, MPI_INT, &status));
    CHECK_EQUAL(count_of(&status, MPI_INT), SHORT);
    check_buffer(read, 2 * SHORT, SHORT);
    OK(MPI_File_close(&file));
    device_free(FROM_DEVICE, written);
    device_free(FROM_DEVICE, read);
}

/* Only the rank whose GPU fails gets an error. */
static void test_failure(enum access access, int representation)
{
    layout_in_use = CONTIGUOUS;
    int *buffer = device_values_of(FROM_DEVICE, world_rank, SHORT);
    MPI_File file = open_temporary();
    fail_copies_and_kernels(world_rank == 0);
    for (int is_write = true; is_write >= 0; is_write--) {
        set_view(file, access, representation);
        int error = transfer(file, access, is_write, buffer, SHORT, MPI_INT, MPI_STATUS_IGNORE);
        CHECK(world_rank == 0 ? names_the_failure(error) : error == MPI_SUCCESS);
        OK(MPI_File_sync(file));
    }
    fail_copies_and_kernels(0);
    OK(MPI_File_close(&file));
    device_free(FROM_DEVICE, buffer);
}

int main(void)
{
    test_start();
    device_start(world_rank);
    scratch_enter();
    state = test_seed();
    OK(MPI_Register_datarep("negated", read_negated, write_negated, extent_of, NULL));
    for (int representation = 0; representation < LENGTH_OF(representations); representation++) {
        /* With more ranks, the representations take turns. */
        int step = world_size > 2 ? LENGTH_OF(representations) : 1;
        for (int access = representation % step; access < ACCESSES; access += step)
            test_access(access, representation, SHORT,
                        (random_below(&state, FROM_PINNED) + world_rank) % ALLOCATORS);
        for (int access = AT; access <= ALL; access += ALL) {
            bool is_long = world_size <= 2 && (representation % 2 == 0) == (access == AT);
            test_access(access, representation, is_long ? LONG : LONG / 16, FROM_DEVICE);
            test_short_read(access, representation);
            if (has_stand_in())
                test_failure(access, representation);
        }
    }
    scratch_leave();
    return test_end();
}
