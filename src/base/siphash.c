#include "base/siphash.h"

#include <string.h>

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static void mix(uint64_t state[4], int rounds)
{
    for (int round = 0; round < rounds; round++) {
        state[0] += state[1];
        state[2] += state[3];
        state[1] = rotate(state[1], 13) ^ state[0];
        state[3] = rotate(state[3], 16) ^ state[2];
        state[0] = rotate(state[0], 32) + state[3];
        state[2] += state[1];
        state[1] = rotate(state[1], 17) ^ state[2];
        state[3] = rotate(state[3], 21) ^ state[0];
        state[2] = rotate(state[2], 32);
    }
}

static void absorb(uint64_t state[4], uint64_t word)
{
    state[3] ^= word;
    mix(state, 2);
    state[0] ^= word;
}

static uint64_t squeeze(uint64_t state[4])
{
    mix(state, 4);
    return state[0] ^ state[1] ^ state[2] ^ state[3];
}

struct token siphash(struct token key, const void *bytes, size_t length)
{
    uint64_t state[4] = {key.words[0] ^ 0x736f6d6570736575, key.words[1] ^ 0x646f72616e646f6d ^ 0xee,
                         key.words[0] ^ 0x6c7967656e657261, key.words[1] ^ 0x7465646279746573};
    for (size_t position = 0; position <= length; position += 8) {
        size_t left = length - position;
        uint64_t word = left < 8 ? (uint64_t)length << 56 : 0;
        memcpy(&word, (const char *)bytes + position, left < 8 ? left : 8);
        absorb(state, word);
    }
    struct token hash;
    state[2] ^= 0xee;
    hash.words[0] = squeeze(state);
    state[1] ^= 0xdd;
    hash.words[1] = squeeze(state);
    return hash;
}
