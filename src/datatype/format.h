/* How the values of basic types are stored. A complex number is two values of its format. */
#pragma once

#include "os/compiler.h"

enum format {
    FORMAT_INT8,
    FORMAT_INT16,
    FORMAT_INT32,
    FORMAT_INT64,
    FORMAT_INT128,
    FORMAT_UINT8,
    FORMAT_UINT16,
    FORMAT_UINT32,
    FORMAT_UINT64,
    FORMAT_HALF,
    FORMAT_BFLOAT16,
    FORMAT_FLOAT,
    FORMAT_DOUBLE,
    FORMAT_LONG_DOUBLE,
    FORMAT_QUAD,
    FORMATS
};

#ifndef __CUDA__
/* IEEE binary128, spelt so that gcc and clang take it on every architecture. */
typedef float float128 __attribute__((mode(TF)));
typedef _Complex float complex128 __attribute__((mode(TC)));
#endif

static inline int format_size(enum format format)
{
    static const uint8_t sizes[FORMATS] = {1, 2, 4, 8, 16, 1, 2, 4, 8, 2, 2, 4, 8, sizeof(long double), 16};
    return sizes[format];
}

/* IEEE binary16 and bfloat16, which not every compiler has types for. Rounding is to nearest, ties to even.
 * The GPU kernels use these too. */
enum {
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7c00,
    HALF_QUIET_NAN = 0x7e00,
    HALF_LEAST_NORMAL = 0x0400,
    BFLOAT16_QUIET = 0x0040,
    FLOAT_INFINITY = 0x7f800000,
    EXTRA_FRACTION_BITS = 13,
    EXTRA_BIAS = (127 - 15) << 23,
};

union float_bits {
    float value;
    uint32_t bits;
};

/* With `?:`, gcc moves the arithmetic on floats into branches, and then does not vectorize the loop. */
static inline uint32_t select_bits(bool condition, uint32_t if_true, uint32_t if_false)
{
    uint32_t mask = -(uint32_t)condition;
    return (if_true & mask) | (if_false & ~mask);
}

static inline float half_to_float(uint16_t half)
{
    int32_t magnitude = half & ~HALF_SIGN;
    uint32_t normal = (magnitude << EXTRA_FRACTION_BITS) + EXTRA_BIAS;
    uint32_t subnormal = (union float_bits){(float)magnitude * 0x1p-24F}.bits;
    uint32_t bits = select_bits(magnitude < HALF_LEAST_NORMAL, subnormal, normal);
    bits |= select_bits(magnitude >= HALF_INFINITY, FLOAT_INFINITY, 0);
    return (union float_bits){.bits = bits | (uint32_t)(half & HALF_SIGN) << 16}.value;
}

static inline uint16_t half_from_float(float value)
{
    union float_bits magnitude = {__builtin_fabsf(value)};
    int32_t rebiased = (int32_t)magnitude.bits - EXTRA_BIAS;
    int32_t is_odd = rebiased >> EXTRA_FRACTION_BITS & 1;
    int32_t normal = (rebiased + (1 << (EXTRA_FRACTION_BITS - 1)) - 1 + is_odd) >> EXTRA_FRACTION_BITS;
    /* Floats just above one half are spaced as subnormal halves are, so the addition does the rounding. */
    uint32_t subnormal = (union float_bits){magnitude.value + 0.5F}.bits - (union float_bits){0.5F}.bits;
    uint32_t half = select_bits(normal > HALF_INFINITY, HALF_INFINITY, normal);
    half = select_bits(normal < HALF_LEAST_NORMAL, subnormal, half);
    half = select_bits((int32_t)magnitude.bits > FLOAT_INFINITY, HALF_QUIET_NAN, half);
    return half | ((union float_bits){value}.bits >> 16 & HALF_SIGN);
}

static inline float bfloat16_to_float(uint16_t value)
{
    return (union float_bits){.bits = (uint32_t)value << 16}.value;
}

static inline uint16_t bfloat16_from_float(float value)
{
    uint32_t bits = (union float_bits){value}.bits;
    return __builtin_isnan(value) ? bits >> 16 | BFLOAT16_QUIET : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
