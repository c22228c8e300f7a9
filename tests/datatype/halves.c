/* The reals of 16 bits as datatypes, and their arithmetic on the host.
 *
 * run: 2
 */
#include "halves.h"

/* The lengths lead to each instruction set's loop, and to that for single values. */
static void reduce(const uint16_t *in, uint16_t *inout, MPI_Datatype type, MPI_Op op)
{
    static const int lengths[] = {VALUES / 2, 1, 31, 127, 1023, 4099};
    static int turn;
    for (int done = 0, count; done < VALUES; done += count) {
        count = lengths[turn++ % LENGTH_OF(lengths)];
        count = count < VALUES - done ? count : VALUES - done;
        MPI_Reduce_local(in + done, inout + done, count, type, op);
    }
}

static uint16_t bits_of(const struct format *format, int whole_number)
{
    int bits = 0;
    while (value_of(format, bits) != whole_number)
        bits++;
    return (uint16_t)bits;
}

static void check_description(const struct format *format)
{
    char name[MPI_MAX_OBJECT_NAME];
    int size;
    int counts[3];
    int combiner;
    MPI_Type_size(format->type, &size);
    CHECK_EQUAL(size, 2);
    MPI_Type_get_name(format->type, name, &size);
    CHECK(strcmp(name, format->name) == 0);
    MPI_Type_get_envelope(format->type, &counts[0], &counts[1], &counts[2], &combiner);
    CHECK(combiner == MPI_COMBINER_NAMED && counts[0] + counts[1] + counts[2] == 0);
    CHECK(MPI_Type_fromint(MPI_Type_toint(format->type)) == format->type);

    MPI_Datatype type;
    MPI_Datatype part;
    MPI_Type_contiguous(3, format->type, &type);
    MPI_Type_get_contents(type, 1, 0, 1, counts, NULL, &part);
    CHECK(part == format->type);
    MPI_Type_free(&type);
    CHECK_ERROR(MPI_Type_free(&part), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Reduce_local(&counts[0], &counts[1], 1, format->type, MPI_BAND), MPI_ERR_OP);
}

static void check_external32(const struct format *format)
{
    static uint16_t all[VALUES];
    static uint8_t packed[2 * VALUES];
    MPI_Aint position = 0;
    for (int i = 0; i < VALUES; i++)
        all[i] = (uint16_t)i;
    MPI_Pack_external("external32", all, VALUES, format->type, packed, sizeof packed, &position);
    CHECK_EQUAL(position, sizeof packed);
    memset(all, 0, sizeof all);
    MPI_Unpack_external("external32", packed, sizeof packed, &(MPI_Aint){0}, all, VALUES, format->type);
    for (int i = 0; i < VALUES; i++)
        CHECK(all[i] == i && (packed[2L * i] << 8 | packed[2L * i + 1]) == i);
}

static void check_accumulates(const struct format *format, bool is_allocated)
{
    uint16_t own[3] = {0};
    uint16_t *memory = own;
    const uint16_t operands[] = {bits_of(format, 3), bits_of(format, world_rank + 1)};
    uint16_t fetched;
    MPI_Win window;
    if (is_allocated)
        MPI_Win_allocate(sizeof own, 2, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    else
        MPI_Win_create(own, sizeof own, 2, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    memset(memory, 0, sizeof own);
    MPI_Win_fence(0, window);
    MPI_Accumulate(operands, 2, format->type, 0, 0, 2, format->type, MPI_SUM, window);
    MPI_Fetch_and_op(operands, &fetched, format->type, 0, 2, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK(fetched == 0 || fetched == operands[0]);
    MPI_Allreduce(MPI_IN_PLACE, &fetched, 1, format->type, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(fetched, operands[0]);
    if (world_rank == 0)
        CHECK(memory[0] == bits_of(format, 6) && memory[1] == operands[0] && memory[2] == memory[0]);
    MPI_Win_free(&window);
}

/* (1 + 2i) squared is -3 + 4i. */
static void check_complex(const struct format *half, MPI_Datatype type)
{
    uint16_t number[] = {bits_of(half, 1), bits_of(half, 2)};
    MPI_Allreduce(MPI_IN_PLACE, number, 1, type, MPI_PROD, MPI_COMM_WORLD);
    CHECK(number[0] == bits_of(half, -3) && number[1] == bits_of(half, 4));
}

int main(void)
{
    test_start();
    test_return_errors();
    for (const struct format *format = formats; format < formats + LENGTH_OF(formats); format++) {
        check_description(format);
        check_external32(format);
        check_accumulates(format, false);
        check_accumulates(format, true);
    }
    check_all_arithmetic();
    check_complex(formats, MPIX_C_SHORT_FLOAT_COMPLEX);
    check_complex(formats, MPIX_CXX_SHORT_FLOAT_COMPLEX);
    return test_end();
}
