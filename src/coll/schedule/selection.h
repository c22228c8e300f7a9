/* Algorithm selection: the algorithms' names, and those that DUNLIN_ALGORITHMS forces. The default choice is
 * the `choose` function in each collective's file. */
#pragma once

#include "os/compiler.h"

enum algorithm {
#define ALGORITHM(constant, name) constant,
#include "coll/schedule/algorithms.def"
#undef ALGORITHM
};

extern INTERNAL uint64_t forced_algorithms; /* a bit for each */

/* Reads DUNLIN_ALGORITHMS. An unknown name is an error that lists the known ones. */
int algorithms_read_forced(void);

static inline bool is_forced(enum algorithm algorithm)
{
    return forced_algorithms >> algorithm & 1;
}

/* The first forced algorithm from `first` to `last`, or else `preferred`. */
static inline enum algorithm forced_or(enum algorithm first, enum algorithm last, enum algorithm preferred)
{
    uint64_t forced = forced_algorithms & ((UINT64_C(2) << last) - (UINT64_C(1) << first));
    return unlikely(forced) ? (enum algorithm)__builtin_ctzll(forced) : preferred;
}
