/* What precedes the data of each message on a fabric. Its length tells its kind. */
#pragma once

#include "wire/packet_header.h"

struct label {
    uint32_t endpoint; /* the receiver's id for it */
    uint32_t sequence; /* the low bits of the count of those before it; a provider promises no order */
    union __attribute__((packed, aligned(4))) {
        int32_t tag;
        uint64_t received; /* the count of messages that the sender of a DONE has had, or RESUMED */
        struct __attribute__((packed, aligned(4))) {
            struct header header;
            int64_t length;
        };
    };
};

enum label_length {
    LABEL_GREETING = 4, /* has no sequence; see greeting.c */
    LABEL_PIECE = 8,    /* more of a packet's body */

    /* A short packet whose header differs from the one before it in the tag at most. The message then fits
     * one cache line with UCX's own headers. */
    LABEL_BRIEF = 12,
    LABEL_DONE = 16, /* see finalize.c */
    LABEL_WHOLE = 24,
    LABEL_FIRST = 32, /* a packet of `length` bytes, which is more than the provider takes at once */
};

#define RESUMED UINT64_C(0)

_Static_assert(sizeof(struct label) == LABEL_FIRST, "each kind is a prefix of the struct");
