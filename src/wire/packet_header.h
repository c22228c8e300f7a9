/* The header of every packet. Only the engine and its handlers give it meaning. */
#pragma once

#include "os/compiler.h"

/* A packet of this kind is one transport's word to its other end. The engine hands it back, and does not
 * count it. */
enum { HEADER_KIND_OF_TRANSPORTS = UINT8_MAX };

struct header {
    uint8_t kind;
    uint8_t lane;
    uint16_t generation; /* with `slot`, names the communicator at the receiver */
    uint32_t slot;
    union {
        struct {
            int32_t source;
            int32_t tag;
        };
        /* The indices of the two requests of a long message. */
        struct {
            uint32_t send_token;
            uint32_t receive_token;
        };
    };
};
