/* Random views, representations, buffers, hints and calls, against a model of the file's bytes.
 *
 * run: 1 2 3 5
 * run: 4 DUNLIN_TRANSPORTS=tcp
 */
#include "scratch.h"

enum { ROUNDS = 150, MOST_CELLS = 60, MOST_ITEMS = 700, UNTOUCHED = -7, CAPACITY = 4 << 20 };

enum family { AT, AT_ALL, OWN, OWN_ALL, FAMILIES };
enum form { BLOCKING, NONBLOCKING, SPLIT, FORMS };

/* The data are longs, which each representation stores in its own width. */
static const struct representation {
    const char *name;
    int width;
} representations[] = {{"native", sizeof(long)}, {"internal", sizeof(long)}, {"external32", 4}, {"three", 3}};

/* One rank's part in a round. Every rank can work out that of any other. */
struct part {
    int cells[MOST_CELLS]; /* those of the tile that it sees */
    int cell_count;
    int offset;
    int count;
};

struct round {
    const struct representation *representation;
    int displacement;
    int tile;
    uint64_t seed;
};

static unsigned char model[CAPACITY];
static int model_size;

static void encode(long value, int width, unsigned char *bytes)
{
    if (width == sizeof value)
        memcpy(bytes, &value, sizeof value);
    for (int index = 0; index < width && width != sizeof value; index++)
        bytes[index] = (unsigned char)(value >> 8 * (width - 1 - index));
}

static long decode(const unsigned char *bytes, int width)
{
    long value = bytes[0] < 128 ? bytes[0] : bytes[0] - 256;
    if (width == sizeof value)
        memcpy(&value, bytes, sizeof value);
    for (int index = 1; index < width && width != sizeof value; index++)
        value = value * 256 + bytes[index];
    return value;
}

static int extent_of_three(MPI_Datatype datatype, MPI_Aint *extent, void *state)
{
    CHECK(datatype == MPI_LONG && state == model);
    *extent = 3;
    return MPI_SUCCESS;
}

static long *element(void *buffer, MPI_Datatype datatype, MPI_Offset position)
{
    MPI_Aint bound;
    MPI_Aint extent;
    MPI_Type_get_extent(datatype, &bound, &extent);
    return (long *)((char *)buffer + position * extent);
}

static int write_three(void *buffer, MPI_Datatype datatype, int count, void *stored, MPI_Offset position,
                       void *state)
{
    CHECK(state == model);
    for (long index = 0; index < count; index++)
        encode(*element(buffer, datatype, position + index), 3, (unsigned char *)stored + 3 * index);
    return MPI_SUCCESS;
}

static int read_three(void *buffer, MPI_Datatype datatype, int count, void *stored, MPI_Offset position,
                      void *state)
{
    CHECK(state == model);
    for (long index = 0; index < count; index++)
        *element(buffer, datatype, position + index) = decode((unsigned char *)stored + 3 * index, 3);
    return MPI_SUCCESS;
}

/* Runs of the tile go to one rank each, or to none. In a read they may go to several. */
static struct part part_of(const struct round *round, int rank, bool is_write)
{
    struct part part = {0};
    uint64_t state = round->seed + (is_write || round->seed % 2 ? 0 : rank);
    int ranks = world_size + random_below(&state, 2);
    int owner = 0;
    for (int cell = 0; cell < round->tile; cell++) {
        if (random_below(&state, 3) == 0)
            owner = random_below(&state, ranks);
        if (owner == rank)
            part.cells[part.cell_count++] = cell;
    }
    state += rank;
    part.offset = random_below(&state, 20) * part.cell_count / 3;
    part.count = random_below(&state, 8) ? random_below(&state, MOST_ITEMS) : 0;
    part.count = part.cell_count ? part.count : 0;
    return part;
}

static int offset_in_file(const struct round *round, const struct part *part, int item)
{
    int cell = item / part->cell_count * round->tile + part->cells[item % part->cell_count];
    return round->displacement + cell * round->representation->width;
}

static long value_of(const struct round *round, int rank, int item)
{
    uint64_t state = round->seed + (uint64_t)rank * MOST_ITEMS + item;
    return random_below(&state, 1 << 23) - (1 << 22);
}

static void set_view(MPI_File file, const struct round *round, const struct part *part)
{
    MPI_Datatype filetype;
    MPI_Type_create_indexed_block(part->cell_count, 1, part->cells, MPI_LONG, &filetype);
    filetype = with_extent(filetype, (MPI_Aint)round->tile * round->representation->width);
    const char *datarep = round->representation->name;
    OK(MPI_File_set_view(file, round->displacement, MPI_LONG, filetype, datarep, MPI_INFO_NULL));
    MPI_Type_free(&filetype);
}

#define DEFINE_CALLS(verb)                                                                                   \
    static void verb##_somehow(MPI_File file, int family, int form, MPI_Offset offset, long *data,           \
                               int count, MPI_Datatype type, MPI_Status *status)                             \
    {                                                                                                        \
        MPI_Request request;                                                                                 \
        if (form == NONBLOCKING) {                                                                           \
            OK(family == AT       ? MPI_File_i##verb##_at(file, offset, data, count, type, &request)         \
               : family == AT_ALL ? MPI_File_i##verb##_at_all_c(file, offset, data, count, type, &request)   \
               : family == OWN    ? MPI_File_i##verb##_c(file, data, count, type, &request)                  \
                                  : MPI_File_i##verb##_all(file, data, count, type, &request));                 \
            OK(MPI_Wait(&request, status));                                                                  \
        } else if (form == SPLIT && family == AT_ALL) {                                                      \
            OK(MPI_File_##verb##_at_all_begin(file, offset, data, count, type));                             \
            OK(MPI_File_##verb##_at_all_end(file, data, status));                                            \
        } else if (form == SPLIT && family == OWN_ALL) {                                                     \
            OK(MPI_File_##verb##_all_begin_c(file, data, count, type));                                      \
            OK(MPI_File_##verb##_all_end(file, data, status));                                               \
        } else {                                                                                             \
            OK(family == AT       ? MPI_File_##verb##_at_c(file, offset, data, count, type, status)          \
               : family == AT_ALL ? MPI_File_##verb##_at_all(file, offset, data, count, type, status)        \
               : family == OWN    ? MPI_File_##verb(file, data, count, type, status)                         \
                                  : MPI_File_##verb##_all_c(file, data, count, type, status));                  \
        }                                                                                                    \
    }

DEFINE_CALLS(read)
DEFINE_CALLS(write)

/* Returns how many items moved. */
static int access_file(MPI_File file, uint64_t *state, bool is_write, const struct part *part, long *data,
                       int stride)
{
    int family = random_below(state, FAMILIES);
    int form = random_below(state, FORMS);
    MPI_Datatype type;
    MPI_Type_dup(MPI_LONG, &type);
    type = with_extent(type, stride * (MPI_Aint)sizeof(long));
    MPI_Status status;
    if (family >= OWN)
        OK(MPI_File_seek(file, part->offset, MPI_SEEK_CUR));
    (is_write ? write_somehow : read_somehow)(file, family, form, part->offset, data, part->count, type,
                                              &status);
    MPI_Type_free(&type);
    MPI_Offset position;
    OK(MPI_File_get_position(file, &position));
    CHECK_EQUAL(position, family >= OWN ? part->offset + part->count : 0);
    return count_of(&status, MPI_LONG);
}

static void write_model(const struct round *round)
{
    int width = round->representation->width;
    for (int rank = 0; rank < world_size; rank++) {
        struct part part = part_of(round, rank, true);
        for (int item = 0; item < part.count; item++) {
            int offset = offset_in_file(round, &part, part.offset + item);
            encode(value_of(round, rank, item), width, model + offset);
            model_size = offset + width > model_size ? offset + width : model_size;
        }
    }
}

static void check_write(MPI_File file, uint64_t *state, const struct round *round, int stride)
{
    static long data[2 * MOST_ITEMS];
    static unsigned char actual[CAPACITY];
    struct part part = part_of(round, world_rank, true);
    set_view(file, round, &part);
    for (int item = 0; item < part.count; item++)
        data[(long)item * stride] = value_of(round, world_rank, item);
    CHECK_EQUAL(access_file(file, state, true, &part, data, stride), part.count);
    write_model(round);
    CHECK_EQUAL(read_plainly(actual, sizeof actual), model_size);
    CHECK_EQUAL(memcmp(actual, model, model_size), 0);
}

static void check_positions(MPI_File file, const struct round *round, const struct part *part)
{
    MPI_Offset offset;
    OK(MPI_File_get_byte_offset(file, part->count, &offset));
    CHECK_EQUAL(offset, offset_in_file(round, part, part->count));
    int items = 0;
    while (offset_in_file(round, part, items) < model_size)
        items++;
    OK(MPI_File_seek(file, 0, MPI_SEEK_END));
    OK(MPI_File_get_position(file, &offset));
    CHECK_EQUAL(offset, items);
}

static void check_read(MPI_File file, uint64_t *state, const struct round *round, int stride)
{
    static long data[2 * MOST_ITEMS];
    int width = round->representation->width;
    struct part part = part_of(round, world_rank, false);
    set_view(file, round, &part);
    for (int index = 0; index < LENGTH_OF(data); index++)
        data[index] = UNTOUCHED;
    int count = access_file(file, state, false, &part, data, stride);
    int whole = 0;
    while (whole < part.count && offset_in_file(round, &part, part.offset + whole) + width <= model_size)
        whole++;
    /* Without a conversion, a file that ends within an item still gives its first bytes. */
    bool is_torn = width == sizeof(long) && whole < part.count &&
                   offset_in_file(round, &part, part.offset + whole) < model_size;
    CHECK_EQUAL(count, is_torn ? MPI_UNDEFINED : whole);
    for (int index = 0; index < LENGTH_OF(data); index++) {
        int item = index / stride;
        if (index % stride == 0 && item < whole)
            CHECK_EQUAL(data[index], decode(model + offset_in_file(round, &part, part.offset + item), width));
        else if (index != whole * stride || !is_torn)
            CHECK_EQUAL(data[index], UNTOUCHED);
    }
    if (part.cell_count)
        check_positions(file, round, &part);
}

static void play_round(MPI_File file, uint64_t *state)
{
    struct round round = {.representation =
                              &representations[random_below(state, LENGTH_OF(representations))]};
    round.displacement = random_below(state, 100);
    round.tile = 1 + random_below(state, MOST_CELLS);
    round.seed = random_next(state);
    set_hint(file, "cb_buffer_size", (100 << random_below(state, 10)) + world_rank);
    set_hint(file, "cb_nodes", 1 + random_below(state, world_size));
    OK(MPI_File_set_atomicity(file, random_below(state, 8) == 0));
    int stride = 1 + random_below(state, 2);
    (random_below(state, 2) ? check_write : check_read)(file, state, &round, stride);
    if (random_below(state, 5) == 0) {
        int size = random_below(state, model_size / 2 + 1);
        memset(model + size, 0, model_size - size);
        model_size = size;
        OK(MPI_File_set_size(file, size));
    }
}

int main(void)
{
    test_start();
    scratch_enter();
    OK(MPI_Register_datarep("three", read_three, write_three, extent_of_three, model));
    uint64_t state = test_seed() + world_size;
    MPI_File file = open_temporary();
    for (int round = 0; round < ROUNDS; round++)
        play_round(file, &state);
    OK(MPI_File_close(&file));
    scratch_leave();
    return test_end();
}
