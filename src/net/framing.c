#include "net/framing.h"

#include "base/error.h"
#include <stdlib.h>
#include <string.h>

enum {
    /* A read fills this while the next frame is unknown, as copying it again is cheaper than another read.
     * The remainder of a longer body goes straight to its target. */
    STAGE_SIZE = 128 * KIB,
    READS_PER_POLL = 16,
    BODY_ALIGNMENT = 8,
    SPINS_FOR_REST_OF_BODY = 30,
};

_Static_assert(STAGE_SIZE - sizeof(struct packet_frame) >= TLS_READ_ROOM, "a read has room for TLS");

/* No buffer is this long. */
#define LENGTH_LIMIT (UINT64_C(1) << 48)

/* All streams share it: nothing stays in it between calls. */
static _Alignas(CACHE_LINE) char incoming[STAGE_SIZE];

void frames_free(struct frames *frames)
{
    free(frames->queued_controls.bytes);
    free(frames->control.bytes);
}

static bool may_write(const struct frames *frames)
{
    return !frames->is_writing && !frames->stream.is_full;
}

/* True if none is left. */
static bool write_controls(struct frames *frames)
{
    struct writer *queued = &frames->queued_controls;
    if (queued->length > 0 && may_write(frames)) {
        int64_t written = stream_write(&frames->stream, &(struct iovec){queued->bytes, queued->length}, 1);
        queued->length -= written;
        memmove(queued->bytes, queued->bytes + written, queued->length);
    }
    return queued->length == 0;
}

void frames_send_control(struct frames *frames, int type, const void *body, size_t length)
{
    struct control_frame frame = {CONTROL_MARKER, (uint8_t)type, (uint16_t)length};
    put_raw(&frames->queued_controls, &frame, sizeof frame);
    put_raw(&frames->queued_controls, body, length);
    if (frames->queued_controls.failed || frame.length != length)
        error_fatal("no room for a control message of %zu bytes", length);
    write_controls(frames);
}

bool frames_flush(struct frames *frames)
{
    if (frames->stream.has_unsent && may_write(frames))
        stream_write(&frames->stream, NULL, 0);
    while (write_controls(frames) && frames->queued_close_messages && may_write(frames)) {
        uint8_t message = 1 << __builtin_ctz(frames->queued_close_messages);
        if (stream_write(&frames->stream, &(struct iovec){&message, 1}, 1) == 0)
            break;
        frames->queued_close_messages ^= message;
    }
    return !frames_are_queued(frames);
}

void frames_send_close(struct frames *frames, enum close_message message)
{
    frames->queued_close_messages |= message;
    frames->has_sent_done |= message != CLOSE_STAY;
    frames_flush(frames);
}

bool frames_retract_done(struct frames *frames)
{
    uint8_t filler = FILLER;
    if (frames_flush(frames) && may_write(frames))
        frames->has_sent_done = stream_write(&frames->stream, &(struct iovec){&filler, 1}, 1) == 0;
    return !frames->has_sent_done;
}

/* Returns the bytes of the body that it used. */
static int64_t take_packet(struct frames *frames, const struct packet_frame *frame, char *body,
                           int64_t available)
{
    int64_t length = (int64_t)(frame->shifted_length >> FRAME_LENGTH_SHIFT);
    frames->has_received_done = false;
    if (length > available) {
        frames->body_left = length;
        frames->is_dropping = false;
        net_callbacks.stream->packet_begin(frames->process, &frame->header, length);
        return 0;
    }
    /* The frame before the body has been read, so its place is free. */
    char *aligned = body - (uintptr_t)body % BODY_ALIGNMENT;
    if (aligned != body)
        memmove(aligned, body, length);
    net_callbacks.stream->packet_arrived(frames->process, &frame->header, aligned, length);
    return length;
}

static int64_t take_piece(struct frames *frames, const char *piece, int64_t available)
{
    int64_t bytes = minimum(available, frames->body_left);
    frames->body_left -= bytes;
    if (!frames->is_dropping)
        net_callbacks.stream->packet_continue(frames->process, piece, bytes);
    return bytes;
}

/* The length of the control message that is arriving, with its frame, as far as that is known yet. */
static size_t control_length(const struct writer *control)
{
    const struct control_frame *frame = (const struct control_frame *)control->bytes;
    return sizeof *frame + (control->length >= sizeof *frame ? frame->length : 0);
}

/* Returns the bytes that it used. */
static int64_t take_control(struct frames *frames, const char *bytes, int64_t available)
{
    struct writer *control = &frames->control;
    int64_t used = minimum(available, (int64_t)(control_length(control) - control->length));
    put_raw(control, bytes, used);
    if (control->failed)
        error_fatal("out of memory for a control message");
    if (control->length == control_length(control)) {
        const struct control_frame *frame = (const struct control_frame *)control->bytes;
        control->length = 0;
        frames->control_arrived(frames, frame->type, frame + 1, frame->length);
    }
    return used;
}

/* False if the byte is no close message. */
static bool take_close_message(struct frames *frames, enum close_message message)
{
    if (message != CLOSE_STAY && message != CLOSE_DONE && message != CLOSE_LEAVE)
        return false;
    frames->has_received_done |= message != CLOSE_STAY;
    frames->close_message_arrived(frames, message);
    return true;
}

static void keep_partial_frame(struct frames *frames, const char *start, int length)
{
    frames->partial_length = length;
    frames->has_received_done = false;
    memcpy(frames->partial, start, length);
}

/* False if the frame makes no sense. */
static bool read_frame(struct frames *frames, const char *bytes, struct packet_frame *frame)
{
    memcpy(frame, bytes, sizeof *frame);
    frames->wants_quick_ack = frame->shifted_length & FRAME_IN_BURST;
    frame->shifted_length &= ~FRAME_IN_BURST;
    return frame->shifted_length >> FRAME_LENGTH_SHIFT < LENGTH_LIMIT;
}

/* False if the bytes make no sense. */
static bool take_frames(struct frames *frames, char *next, const char *end)
{
    while (next < end) {
        struct packet_frame frame;
        if (frames->body_left > 0) {
            next += take_piece(frames, next, end - next);
        } else if (unlikely(frames->control.length > 0 || *next == CONTROL_MARKER)) {
            next += take_control(frames, next, end - next);
        } else if ((uint8_t)*next == FILLER) {
            frames->has_received_done = false;
            next++;
        } else if (unlikely(*next != 0)) {
            if (!take_close_message(frames, (uint8_t)*next++))
                return false;
        } else if (end - next < (int64_t)sizeof frame) {
            keep_partial_frame(frames, next, (int)(end - next));
            break;
        } else {
            if (!read_frame(frames, next, &frame))
                return false;
            next += sizeof frame;
            next += take_packet(frames, &frame, next, end - next);
        }
    }
    return true;
}

/* Where the rest of the body under way can be read to directly. Empty if there is no such place. */
static struct iovec direct_target(const struct frames *frames)
{
    if (frames->body_left == 0 || frames->is_dropping)
        return (struct iovec){0};
    struct iovec target = net_callbacks.stream->direct_target(frames->process);
    return (struct iovec){target.iov_base, minimum((int64_t)target.iov_len, frames->body_left)};
}

/* Sets *may_have_more if the read filled all the room that it was given. */
static enum arrival read_once(struct frames *frames, bool *may_have_more)
{
    int kept = frames->partial_length;
    struct iovec parts[2] = {direct_target(frames), {incoming + kept, STAGE_SIZE - kept}};
    int64_t direct_room = (int64_t)parts[0].iov_len;
    int64_t bytes =
        direct_room ? stream_read(&frames->stream, parts, 2) : stream_read(&frames->stream, parts + 1, 1);
    *may_have_more = bytes == direct_room + (int64_t)parts[1].iov_len;
    if (bytes <= 0)
        return bytes == 0 ? ARRIVED_NOTHING : ARRIVED_END;

    int64_t direct = minimum(bytes, direct_room);
    if (direct > 0) {
        frames->body_left -= direct;
        net_callbacks.stream->packet_advance(frames->process, direct);
    }
    memcpy(incoming, frames->partial, kept);
    frames->partial_length = 0;
    return take_frames(frames, incoming, incoming + kept + bytes - direct) ? ARRIVED_SOME : ARRIVED_GARBAGE;
}

enum arrival frames_receive(struct frames *frames)
{
    bool may_have_more;
    enum arrival arrival = read_once(frames, &may_have_more);
    for (int reads = 1; arrival == ARRIVED_SOME && may_have_more && reads < READS_PER_POLL; reads++) {
        enum arrival next = read_once(frames, &may_have_more);
        if (next != ARRIVED_NOTHING)
            arrival = next;
    }
    if (arrival == ARRIVED_SOME && frames->wants_quick_ack)
        stream_quick_ack(&frames->stream);
    /* A read locks the socket against the delivery of the very bytes that it looks for. */
    for (int spin = 0; arrival == ARRIVED_NOTHING && frames->body_left > 0 && spin < SPINS_FOR_REST_OF_BODY;
         spin++)
        cpu_relax();
    return arrival;
}
