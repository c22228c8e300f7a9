/* What a connection carries: packets, a fabric's control messages, and close messages of one byte. The first
 * byte of each says which it is. */
#pragma once

#include "net/callbacks.h"
#include "net/socket_stream.h"
#include "wire/codec.h"

/* Bits, so that a set of them can wait for room; they are sent in this order. See connection.h. */
enum close_message { CLOSE_STAY = 1, CLOSE_DONE = 2, CLOSE_LEAVE = 4 };

/* Precedes a packet's body. Its first byte is zero. */
struct packet_frame {
    uint64_t shifted_length;
    struct header header;
};

enum { FRAME_LENGTH_SHIFT = 8 };

/* Beside the length: the sender may hold more back until this frame is acknowledged. */
#define FRAME_IN_BURST (UINT64_C(1) << 63)

/* Precedes a control message's body. */
struct control_frame {
    uint8_t marker; /* CONTROL_MARKER */
    uint8_t type;
    uint16_t length;
};

/* FILLER is a byte between frames that says only that a packet follows, on this stream or by another way. */
enum { CONTROL_MARKER = 8, FILLER = 0x80 };

struct frames {
    struct process process;
    struct stream stream;

    unsigned queued_close_messages;
    struct writer queued_controls; /* the frames that have yet to be written */
    bool is_writing;               /* a packet is partly written */
    bool has_sent_done;            /* DONE or LEAVE, and no packet since */
    bool has_received_done;        /* likewise */
    bool is_in_burst;
    bool wants_quick_ack; /* from the latest frame */

    int64_t body_left;
    bool is_dropping;   /* that body's peer is gone */
    int partial_length; /* of a packet's frame that the latest read cut short */
    char partial[sizeof(struct packet_frame)];
    struct writer control; /* as much of a control message as has come, with its frame */

    /* Both run in order with the packets. */
    void (*close_message_arrived)(struct frames *frames, enum close_message message);
    void (*control_arrived)(struct frames *frames, int type, const void *body, int64_t length);
};

void frames_free(struct frames *frames);

/* What TLS has left unsent of a packet is for that packet's writer to send, who must know when it has gone.
 */
static inline bool frames_are_queued(const struct frames *frames)
{
    return frames->queued_close_messages || frames->queued_controls.length > 0 ||
           (frames->stream.has_unsent && !frames->is_writing);
}

/* Writes the control and close messages that are queued. True if none is left. */
bool frames_flush(struct frames *frames);

/* Both send the message now, or else ahead of the next packet. */
void frames_send_close(struct frames *frames, enum close_message message);
void frames_send_control(struct frames *frames, int type, const void *body, size_t length);

/* For a packet that goes another way: this process's exit is a failure again. False if there is no room. */
bool frames_retract_done(struct frames *frames);

enum arrival { ARRIVED_NOTHING, ARRIVED_SOME, ARRIVED_END, ARRIVED_GARBAGE };

/* Passes on what has arrived. */
enum arrival frames_receive(struct frames *frames);
