#include "datatype/format.h"

enum {
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7c00,
    HALF_QUIET_NAN = 0x7e00,
    HALF_LEAST_NORMAL = 0x0400,
    FLOAT_INFINITY = 0x7f800000,
    EXTRA_FRACTION_BITS = 13,
    EXTRA_BIAS = (127 - 15) << 23,
};

union float_bits {
    float value;
    uint32_t bits;
};

float half_to_float(uint16_t half)
{
    uint32_t magnitude = half & ~HALF_SIGN;
    union float_bits result = {.bits = magnitude << EXTRA_FRACTION_BITS};
    if (magnitude >= HALF_INFINITY)
        result.bits |= FLOAT_INFINITY;
    else if (magnitude >= HALF_LEAST_NORMAL)
        result.bits += EXTRA_BIAS;
    else
        result.value = (float)magnitude * 0x1p-24F;
    return half & HALF_SIGN ? -result.value : result.value;
}

static uint16_t half_from_magnitude(float value)
{
    if (__builtin_isnan(value))
        return HALF_QUIET_NAN;
    if (value >= 0x1p16F)
        return HALF_INFINITY;
    /* Floats just above one half are spaced as subnormal halves are, so the addition does the rounding. */
    if (value < 0x1p-14F)
        return (union float_bits){value + 0.5F}.bits - (union float_bits){0.5F}.bits;
    uint32_t bits = (union float_bits){value}.bits - EXTRA_BIAS;
    uint32_t is_odd = bits >> EXTRA_FRACTION_BITS & 1;
    return (bits + (1 << (EXTRA_FRACTION_BITS - 1)) - 1 + is_odd) >> EXTRA_FRACTION_BITS;
}

uint16_t half_from_float(float value)
{
    return (__builtin_signbit(value) ? HALF_SIGN : 0) | half_from_magnitude(__builtin_fabsf(value));
}
