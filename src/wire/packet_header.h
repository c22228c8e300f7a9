/* The header of every packet between two ranks. A transport carries it unread.
 *
 *   short message:  EAGER ->
 *   long, by get:   RTS ->  (the receiver gets the data)  <- FIN
 *   long, streamed: RTS ->  <- CTS  DATA ->  DATA -> ...
 */
#pragma once

#include "os/compiler.h"

enum packet_kind {
    /* These have an envelope. */
    PACKET_EAGER,     /* a message with its data */
    PACKET_RTS,       /* request to send: a message without its data */
    PACKET_CANCEL,    /* takes back a request to send */
    PACKET_SIGNATURE, /* asks or answers whether the ranks agree on the collective that has this tag */

    /* These use `rendezvous`. */
    PACKET_CTS,     /* clear to send: the receiver wants the data streamed */
    PACKET_DATA,    /* one segment of it */
    PACKET_NO_DATA, /* in place of the remaining segments, which the sender cannot read */
    PACKET_FIN,     /* finish: the receiver has the data */

    PACKET_CANCELLED,
    PACKET_WINDOW,
    PACKET_FILE,
    PACKET_DYNAMIC,
    PACKET_CHECK,

    /* These have no field but their kind. */
    PACKET_PAUSE, /* the receiver holds all the unexpected data that it will */
    PACKET_RESUME,
    PACKET_GROUP_CALL,
    PACKET_FAULT,

    PACKET_KINDS,
};

/* Every member starts with the kind. A token is the index of a request in its own process. */
struct header {
    union {
        /* The envelope. */
        struct {
            uint8_t kind;
            uint8_t lane;
            uint16_t generation; /* with `slot`, names the communicator at the receiver */
            uint32_t slot;
            int32_t source;
            int32_t tag;
        };
        struct {
            uint8_t kind;
            uint32_t offset; /* of a DATA or NO_DATA, in SEGMENT_UNITs */
            uint32_t send_token;
            uint32_t receive_token;
        } rendezvous;
        struct {
            uint8_t kind;
            uint16_t generation; /* with `slot`, as in the PACKET_CANCEL that it answers */
            uint32_t slot;
            uint32_t send_token;
        } cancelled;
        /* These two also have the envelope's `generation`, `slot` and `source`. */
        struct {
            uint8_t kind;
            uint8_t type;
        } window, file;
        struct {
            uint8_t kind;
            uint8_t step;
            uint8_t is_from_client;
            uint32_t handshake;
        } dynamic;
        struct {
            uint8_t kind;
            uint8_t type;
            uint32_t send_index; /* with `send_serial`, the checked send that a receive has taken */
            uint32_t send_serial;
        } check;
        uint64_t words[2] __attribute__((packed, aligned(4)));
    };
};

_Static_assert(sizeof(struct header) == 16,
               "a ring's stamp, a header and 40 bytes of data fill a cache line");

/* Built from whole words, which stay in registers. Setting a union's fields one by one goes through memory,
 * and the copy that follows then stalls. */
static inline struct header header_with_envelope(uint8_t kind, uint8_t lane, uint16_t generation,
                                                 uint32_t slot, uint32_t source, uint32_t tag)
{
    return (struct header){.words = {kind | lane << 8 | (uint64_t)generation << 16 | (uint64_t)slot << 32,
                                     source | (uint64_t)tag << 32}};
}

enum { SEGMENT_UNIT = 16 * KIB };

/* The body of a PACKET_RTS. */
struct request_to_send {
    int64_t bytes;
    uint64_t address; /* zero unless the receiver may get the data from there */
    uint32_t token;
    uint16_t key_length;
    uint16_t is_ipc; /* the address is a GPU's, and the key a struct ipc_key */
    char key[];      /* for a transport that registers memory */
};

/* The body of a PACKET_CTS. */
struct clear_to_send {
    int64_t bytes; /* fewer than were offered if the receive is too short */
};
