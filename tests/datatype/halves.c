/* The reals of 16 bits: every value in each operation, against arithmetic on doubles; and as datatypes.
 *
 * run: 2
 */
#include <math.h>

#include "check.h"

enum { VALUES = 1 << 16, SIGN = 0x8000, RANDOM_ROUNDS = 4 };

struct format {
    MPI_Datatype type;
    const char *name;
    int fraction_bits;
    int bias;
};

static double value_of(const struct format *format, int bits)
{
    int exponent = (bits & ~SIGN) >> format->fraction_bits;
    int fraction = bits & ((1 << format->fraction_bits) - 1);
    int significand = exponent ? fraction + (1 << format->fraction_bits) : fraction;
    double value = ldexp(significand, (exponent ? exponent : 1) - format->bias - format->fraction_bits);
    if (exponent == 2 * format->bias + 1)
        value = fraction ? NAN : INFINITY;
    return bits & SIGN ? -value : value;
}

/* A double has so many more digits that its own rounding cannot change the result. */
static double rounded(const struct format *format, double value)
{
    if (!isfinite(value) || value == 0)
        return value;
    int exponent = ilogb(value) > 1 - format->bias ? ilogb(value) : 1 - format->bias;
    double spacing = ldexp(1, exponent - format->fraction_bits);
    double result = rint(value / spacing) * spacing;
    return fabs(result) >= ldexp(1, format->bias + 1) ? copysign(INFINITY, value) : result;
}

static uint16_t bits_of(const struct format *format, int whole_number)
{
    int bits = 0;
    while (value_of(format, bits) != whole_number)
        bits++;
    return (uint16_t)bits;
}

static void check_result(const struct format *format, MPI_Op op, double a, double b, double result)
{
    if (op == MPI_MIN || op == MPI_MAX) {
        CHECK(isnan(a) || isnan(b) || result == (op == MPI_MIN ? fmin(a, b) : fmax(a, b)));
        return;
    }
    double expected = rounded(format, op == MPI_SUM ? a + b : a * b);
    CHECK(isnan(expected) ? isnan(result) : result == expected && !signbit(result) == !signbit(expected));
}

/* The lengths lead to each instruction set's loop, and to that for single values. */
static void combine_all(const struct format *format, const double *values, MPI_Op op,
                        const uint16_t *partners)
{
    static const int lengths[] = {VALUES / 2, 1, 31, 127, 1023, 4099};
    static uint16_t all[VALUES];
    static uint16_t results[VALUES];
    static int turn;
    for (int i = 0; i < VALUES; i++)
        all[i] = (uint16_t)i;
    memcpy(results, partners, sizeof results);
    for (int done = 0, count; done < VALUES; done += count) {
        count = lengths[turn++ % LENGTH_OF(lengths)];
        count = count < VALUES - done ? count : VALUES - done;
        MPI_Reduce_local(all + done, results + done, count, format->type, op);
    }
    for (int i = 0; i < VALUES; i++)
        check_result(format, op, values[i], values[partners[i]], values[results[i]]);
}

/* Each value meets the edges of the format, random values, and ones near itself, which give ties. */
static void check_arithmetic(const struct format *format, MPI_Op op)
{
    static double values[VALUES];
    static uint16_t partners[VALUES];
    int unit = 1 << format->fraction_bits;
    int one = format->bias * unit;
    int infinity = (2 * format->bias + 1) * unit;
    const int edges[] = {
        0,   SIGN,         1,        SIGN + 1,        unit - 1, unit, one - unit, one - 1, one + unit / 2,
        one, infinity - 1, infinity, SIGN + infinity, SIGN - 1};
    uint64_t state = test_seed();
    for (int i = 0; i < VALUES; i++)
        values[i] = value_of(format, i);
    for (int round = 0; round < LENGTH_OF(edges) + RANDOM_ROUNDS; round++) {
        for (int i = 0; i < VALUES; i++)
            partners[i] =
                (uint16_t)(round < LENGTH_OF(edges) ? edges[round]
                           : round % 2              ? random_below(&state, VALUES)
                                       : i ^ (random_below(&state, VALUES) & (SIGN | (4 * unit - 1))));
        combine_all(format, values, op, partners);
    }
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
    const struct format formats[] = {{MPIX_SHORT_FLOAT, "MPIX_C_FLOAT16", 10, 15},
                                     {MPIX_BFLOAT16, "MPIX_BFLOAT16", 7, 127}};
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};
    test_start();
    test_return_errors();
    for (const struct format *format = formats; format < formats + LENGTH_OF(formats); format++) {
        check_description(format);
        check_external32(format);
        check_accumulates(format, false);
        check_accumulates(format, true);
        for (int i = world_rank; i < LENGTH_OF(ops); i += world_size)
            check_arithmetic(format, ops[i]);
    }
    check_complex(formats, MPIX_C_SHORT_FLOAT_COMPLEX);
    check_complex(formats, MPIX_CXX_SHORT_FLOAT_COMPLEX);
    return test_end();
}
