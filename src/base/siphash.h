/* SipHash-2-4 with 128 bits of output: a keyed hash that nobody can predict without the key. */
#pragma once

#include "os/compiler.h"

struct token {
    uint64_t words[2];
};

struct token siphash(struct token key, const void *bytes, size_t length);

/* Takes the same time wherever they differ. */
static inline bool tokens_are_equal(struct token left, struct token right)
{
    return ((left.words[0] ^ right.words[0]) | (left.words[1] ^ right.words[1])) == 0;
}
