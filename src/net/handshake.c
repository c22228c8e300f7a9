#include "net/handshake.h"

#include <string.h>

static const struct greeting blank = {.magic = {'d', 'u', 'n', 'l', 'i', 'n'}, .version = WIRE_VERSION};

/* The receiver's nonce is signed in the signature's own place. A hello's sender has received none yet. */
static struct token signature_of(struct greeting greeting, struct token secret, struct token receiver_nonce)
{
    greeting.signature = greeting.step == STEP_HELLO ? blank.nonce : receiver_nonce;
    return siphash(secret, &greeting, sizeof greeting);
}

static bool is_authentic(const struct handshake *handshake, const struct greeting *greeting)
{
    const struct greeting *own = &handshake->own;
    if (!tokens_are_equal(greeting->signature, signature_of(*greeting, handshake->secret, own->nonce)))
        return false;
    if (compare_names(&greeting->receiver, &own->sender) != 0 || !name_is_valid(&greeting->sender))
        return false;
    if (greeting->step == STEP_HELLO)
        return compare_names(&greeting->sender, &own->sender) != 0;
    return compare_names(&greeting->sender, &own->receiver) == 0;
}

enum greeting_result handshake_receive(struct handshake *handshake, size_t bytes)
{
    const struct greeting *greeting = &handshake->arriving;
    size_t arrived = handshake->arrived += bytes;
    if (memcmp(greeting->magic, blank.magic, minimum((int64_t)arrived, sizeof blank.magic)) != 0)
        return GREETING_GARBAGE;
    if (arrived >= offsetof(struct greeting, step) && greeting->version != WIRE_VERSION)
        return GREETING_OTHER_VERSION;
    if (arrived < sizeof *greeting)
        return GREETING_INCOMPLETE;
    handshake->arrived = 0;
    if (greeting->step == STEP_AGAIN)
        return GREETING_AGAIN;
    if (greeting->step == STEP_REFUSAL)
        return GREETING_REFUSAL;
    if (greeting->step != handshake->expected || !is_authentic(handshake, greeting))
        return GREETING_FORGED;
    handshake->other = *greeting;
    handshake->own.receiver = greeting->sender;
    return GREETING_VALID;
}

struct greeting handshake_greeting(struct handshake *handshake, enum greeting_step step)
{
    bool is_signed = step <= STEP_ACCEPT;
    struct greeting greeting = is_signed ? handshake->own : blank;
    memcpy(&greeting, &blank, offsetof(struct greeting, step));
    greeting.step = step;
    if (is_signed)
        greeting.signature = signature_of(greeting, handshake->secret, handshake->other.nonce);
    handshake->expected = step + 1;
    return greeting;
}

struct token handshake_key(const struct handshake *handshake, bool is_client)
{
    struct token nonces[2];
    nonces[is_client] = handshake->own.nonce;
    nonces[!is_client] = handshake->other.nonce;
    return siphash(handshake->secret, nonces, sizeof nonces);
}

bool handshake_is_decided_here(const struct handshake *handshake)
{
    return compare_names(&handshake->own.sender, &handshake->own.receiver) < 0;
}
