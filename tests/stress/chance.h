/* Two kinds of random choice. Those from `state`, which `between` draws on, are the same on all ranks of a
 * team: that is how a receiver knows what to expect. Those of `private_random` are a thread's own. */
#pragma once

#include "../datatype/model.h"

#define ANY_OF(array) ((array)[between(0, LENGTH_OF(array) - 1)])

enum { KIB = 1024, MIB = 1024 * 1024 };

static _Thread_local uint64_t private_state;

static int private_random(int limit)
{
    return random_below(&private_state, limit);
}

static bool one_in(int cases)
{
    return between(1, cases) == 1;
}

/* An unrelated key for each number. */
static uint64_t key_for(uint64_t key, int64_t number)
{
    key = random_next(&key) + number;
    return random_next(&key);
}

/* Long messages are rare, since each takes the time of thousands of short ones. */
static int random_scale(void)
{
    const int scales[] = {64, 64, 2 * KIB, 2 * KIB, 2 * KIB, 32 * KIB, 32 * KIB, 256 * KIB, 256 * KIB};
    return one_in(16) ? 6 * MIB : ANY_OF(scales);
}

/* Protocols change at powers of two, or a header's length below, so half of the lengths lie there. */
static int random_bytes(int scale)
{
    int power = scale;
    while (power & (power - 1))
        power &= power - 1;
    power >>= one_in(4) ? between(0, 22) : between(0, 3);
    if (one_in(2))
        return between(0, 2 * power < scale ? 2 * power : scale);
    int bytes = power + (one_in(2) ? between(-1, 1) : between(-72, 8));
    return bytes < 0 ? 0 : bytes > scale ? scale : bytes;
}

/* How many transfers of a scale make an episode: at most `most`, and a few MiB in all. */
static int random_repeats(int scale, int most)
{
    int affordable = 2 + 4 * MIB / scale;
    return between(1, affordable < most ? affordable : most);
}
