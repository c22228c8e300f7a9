/* The reals of 16 bits: every value in each operation, against arithmetic on doubles. */
#pragma once

#include <math.h>

#include "check.h"

enum { VALUES = 1 << 16, SIGN = 0x8000, RANDOM_ROUNDS = 4 };

struct format {
    MPI_Datatype type;
    const char *name;
    int fraction_bits;
    int bias;
};

static const struct format formats[] = {{MPIX_SHORT_FLOAT, "MPIX_C_FLOAT16", 10, 15},
                                        {MPIX_BFLOAT16, "MPIX_BFLOAT16", 7, 127}};

/* The program defines it. It is MPI_Reduce_local for VALUES values. */
static void reduce(const uint16_t *in, uint16_t *inout, MPI_Datatype type, MPI_Op op);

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

static void check_result(const struct format *format, MPI_Op op, double a, double b, double result)
{
    if (op == MPI_MIN || op == MPI_MAX) {
        CHECK(isnan(a) || isnan(b) || result == (op == MPI_MIN ? fmin(a, b) : fmax(a, b)));
        return;
    }
    double expected = rounded(format, op == MPI_SUM ? a + b : a * b);
    CHECK(isnan(expected) ? isnan(result) : result == expected && !signbit(result) == !signbit(expected));
}

/* Each value meets the edges of the format, random values, and ones near itself, which give ties. */
static void check_arithmetic(const struct format *format, MPI_Op op)
{
    static double values[VALUES];
    static uint16_t all[VALUES];
    static uint16_t partners[VALUES];
    static uint16_t results[VALUES];
    int unit = 1 << format->fraction_bits;
    int one = format->bias * unit;
    int infinity = (2 * format->bias + 1) * unit;
    const int edges[] = {
        0,   SIGN,         1,        SIGN + 1,        unit - 1, unit, one - unit, one - 1, one + unit / 2,
        one, infinity - 1, infinity, SIGN + infinity, SIGN - 1};
    uint64_t state = test_seed();
    for (int i = 0; i < VALUES; i++) {
        all[i] = (uint16_t)i;
        values[i] = value_of(format, i);
    }
    for (int round = 0; round < LENGTH_OF(edges) + RANDOM_ROUNDS; round++) {
        for (int i = 0; i < VALUES; i++)
            partners[i] =
                (uint16_t)(round < LENGTH_OF(edges) ? edges[round]
                           : round % 2              ? random_below(&state, VALUES)
                                       : i ^ (random_below(&state, VALUES) & (SIGN | (4 * unit - 1))));
        memcpy(results, partners, sizeof results);
        reduce(all, results, format->type, op);
        for (int i = 0; i < VALUES; i++)
            check_result(format, op, values[i], values[partners[i]], values[results[i]]);
    }
}

/* The ranks share the operations. */
static void check_all_arithmetic(void)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};
    for (int i = world_rank; i < LENGTH_OF(ops); i += world_size) {
        check_arithmetic(&formats[0], ops[i]);
        check_arithmetic(&formats[1], ops[i]);
    }
}
