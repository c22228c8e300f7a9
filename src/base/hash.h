/* Hashes that are the same in every process. They are not meant to resist an attacker. */
#pragma once

#include <stdint.h>

static inline uint64_t hash_combine(uint64_t hash, uint64_t value)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    hash = (hash + 1) * golden_ratio;
    hash = (hash ^ hash >> 32 ^ value) * golden_ratio;
    return hash ^ hash >> 32;
}
