/* A user's array of counts or displacements, read in place whether its elements are 32 or 64 bits wide. */
#pragma once

#include "os/compiler.h"

struct numbers {
    const void *values;
    int width;
};

#define NUMBERS(array) ((struct numbers){(array), sizeof *(array)})

static inline int64_t numbers_get(struct numbers numbers, int64_t index)
{
    if (numbers.width == sizeof(int32_t))
        return ((const int32_t *)numbers.values)[index];
    return ((const int64_t *)numbers.values)[index];
}
