/* Whether a TCP connection is encrypted. Each end works out its wish, and tells the other in a signed
 * message. */
#pragma once

#include "os/compiler.h"

enum encryption_wish {
    ENCRYPTION_ACCEPTED,    /* DUNLIN_ENCRYPT is auto, and the other's address is private or on an attached
                               subnet */
    ENCRYPTION_FOR_ADDRESS, /* it is auto, and the address is neither */
    ENCRYPTION_ALWAYS,
    ENCRYPTION_NEVER,
};

/* For a connected socket. The interfaces have been loaded. */
enum encryption_wish encryption_wish_for(int socket);

/* Whether an end insists on it. Without it there is then no connection. */
static inline bool encryption_is_demanded(enum encryption_wish wish)
{
    return wish == ENCRYPTION_FOR_ADDRESS || wish == ENCRYPTION_ALWAYS;
}

static inline bool encryption_is_due(enum encryption_wish own, enum encryption_wish other)
{
    return encryption_is_demanded(own) || encryption_is_demanded(other);
}

/* Why it is due, as a clause. */
const char *encryption_reason(enum encryption_wish own, enum encryption_wish other);
