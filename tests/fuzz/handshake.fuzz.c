/* The input is laid over the greetings of a true handshake, which arrive in pieces. It completes if and only
 * if nothing was changed.
 *
 * sources: src/net/handshake.c src/net/address.c src/base/siphash.c
 * sources: src/boot/job.c
 */
#include <stdlib.h>
#include <string.h>

#include "net/handshake.h"

static bool receive(struct handshake *handshake, const struct greeting *greeting, size_t piece)
{
    enum greeting_result result = GREETING_INCOMPLETE;
    while (result == GREETING_INCOMPLETE) {
        size_t position = handshake->arrived;
        size_t bytes = minimum((int64_t)piece, (int64_t)(sizeof *greeting - position));
        memcpy((char *)&handshake->arriving + position, (const char *)greeting + position, bytes);
        result = handshake_receive(handshake, bytes);
    }
    return result == GREETING_VALID;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    struct name caller_name = {{{1}}, 4, 3}, callee_name = {{{2}}, 1, 0};
    struct handshake sides[2] = {
        {.secret = {{5, 6}}, .own = {.sender = caller_name, .receiver = callee_name, .nonce = {{7}}}},
        {.secret = {{5, 6}}, .own = {.sender = callee_name, .nonce = {{8}}}},
    };
    for (enum greeting_step step = STEP_HELLO; step <= STEP_ACCEPT; step++) {
        struct greeting greeting = handshake_greeting(&sides[step % 2], step);
        bool is_changed = false;
        for (size_t index = 0; step == data[0] % 4 && index < size - 2 && index < sizeof greeting; index++) {
            ((uint8_t *)&greeting)[index] ^= data[index + 2];
            is_changed |= data[index + 2] != 0;
        }
        if (receive(&sides[1 - step % 2], &greeting, data[1] + 1) == is_changed)
            abort();
        if (is_changed)
            return 0;
    }
    if (handshake_is_decided_here(&sides[0]) == handshake_is_decided_here(&sides[1]))
        abort();
    return 0;
}
