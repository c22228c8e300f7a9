/* How the values of basic types are stored. A complex number is two values of its format. */
#pragma once

#include <string.h>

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
    FORMAT_FLOAT,
    FORMAT_DOUBLE,
    FORMAT_LONG_DOUBLE,
    FORMAT_QUAD,
    FORMATS
};

/* IEEE binary128, spelt so that gcc and clang take it on every architecture. */
typedef float float128 __attribute__((mode(TF)));
typedef _Complex float complex128 __attribute__((mode(TC)));

static inline int format_size(enum format format)
{
    static const uint8_t sizes[FORMATS] = {1, 2, 4, 8, 16, 1, 2, 4, 8, 2, 4, 8, sizeof(long double), 16};
    return sizes[format];
}

/* IEEE binary16, which not every compiler has a type for. Rounding is to nearest, ties to even. */
float half_to_float(uint16_t half);
uint16_t half_from_float(float value);
