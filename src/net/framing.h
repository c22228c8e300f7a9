/* What a stream carries: packets, and between them notes of one byte about the connection itself. */
#pragma once

#include "net/socket_stream.h"
#include "transport/transport.h"

/* Bits, so that a set of them can wait for room; they are sent in this order. See connection.h. */
enum stream_note { NOTE_STAY = 1, NOTE_DONE = 2, NOTE_LEAVE = 4 };

/* Precedes a packet's body. Its first byte is zero, which no note is. */
struct packet_frame {
    uint64_t shifted_length;
    struct header header;
};

enum { FRAME_LENGTH_SHIFT = 8 };

/* A byte between frames that says only that a packet follows, on this stream or by another way. */
enum { FILLER = 0x80 };

/* Beside the length: more may be held back until this frame is acknowledged. See transport/tcp/coalescing.h.
 */
#define FRAME_IN_BURST (UINT64_C(1) << 63)

struct frames {
    struct process process;
    struct stream stream;

    unsigned notes_owed;
    bool is_writing; /* a packet is partly written */
    bool said_done;  /* no packet has followed a note that excuses this process's exit */
    bool heard_done; /* the same of the other process */
    bool is_in_burst;
    bool heard_burst; /* from the latest frame */

    int64_t body_left;
    bool is_dropping;   /* that body's peer is gone */
    int partial_length; /* of a frame that the latest read cut short */
    char partial[sizeof(struct packet_frame)];

    /* Runs for each note that arrives, in order with the packets. */
    void (*hear)(struct frames *frames, enum stream_note note);
};

/* As the transport's `send`. */
bool frames_send(struct frames *frames, struct transmission *transmission);

/* Sends the notes now, if it can, along with any that are owed. True if none is left. */
bool frames_say(struct frames *frames, unsigned notes);

/* For a packet that goes another way: this process's exit is a failure again. False if there is no room. */
bool frames_withdraw_excuse(struct frames *frames);

enum arrival { ARRIVED_NOTHING, ARRIVED_SOME, ARRIVED_END, ARRIVED_NONSENSE };

/* Passes what has arrived to the engine. */
enum arrival frames_receive(struct frames *frames);
