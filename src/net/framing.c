#include "net/framing.h"

#include "base/error.h"

enum {
    /* A body up to this length is copied behind its frame, as one buffer is cheaper to send than two. */
    JOIN_LIMIT = 2 * KIB,
    /* A read fills this while the next frame is unknown, as copying it again is cheaper than another read.
     * The remainder of a longer body goes straight to its target. */
    STAGE_SIZE = 128 * KIB,
    READS_PER_POLL = 16,
    BODY_ALIGNMENT = 8,
    SPINS_FOR_REST_OF_BODY = 30,
};

/* No buffer is this long. */
#define LENGTH_LIMIT (UINT64_C(1) << 48)

/* All streams share these: nothing stays in them between calls. A handler may send while a packet arrives. */
static _Alignas(CACHE_LINE) char outgoing[STAGE_SIZE];
static _Alignas(CACHE_LINE) char incoming[STAGE_SIZE];

bool frames_say(struct frames *frames, unsigned notes)
{
    frames->notes_owed |= notes;
    frames->said_done |= (notes & (NOTE_DONE | NOTE_LEAVE)) != 0;
    while (frames->notes_owed && !frames->is_writing && !frames->stream.is_full) {
        uint8_t note = 1 << __builtin_ctz(frames->notes_owed);
        if (stream_write(&frames->stream, &(struct iovec){&note, 1}, 1) == 0)
            break;
        frames->notes_owed ^= note;
    }
    return frames->notes_owed == 0;
}

bool frames_withdraw_excuse(struct frames *frames)
{
    uint8_t filler = FILLER;
    if (frames_say(frames, 0) && !frames->is_writing && !frames->stream.is_full)
        frames->said_done = stream_write(&frames->stream, &(struct iovec){&filler, 1}, 1) == 0;
    return !frames->said_done;
}

/* What precedes the body. Before a long one that is a whole cache line: the kernel's copy is several times
 * slower on some processors if its target lies a few bytes further into a page than its source. */
static int64_t lead_length(const struct payload *body)
{
    return body->bytes > JOIN_LIMIT ? CACHE_LINE : (int64_t)sizeof(struct packet_frame);
}

static void stage_lead(const struct frames *frames, const struct transmission *transmission, int64_t lead)
{
    struct packet_frame frame = {(uint64_t)transmission->body.bytes << FRAME_LENGTH_SHIFT,
                                 transmission->header};
    frame.shifted_length |= frames->is_in_burst ? FRAME_IN_BURST : 0;
    memset(outgoing, FILLER, CACHE_LINE);
    memcpy(outgoing + lead - sizeof frame, &frame, sizeof frame);
}

/* Writes on from `progress`, which counts the lead too. False if the stream took less than it was offered. */
static bool write_some(struct frames *frames, struct transmission *transmission)
{
    const struct payload *body = &transmission->body;
    int64_t lead = lead_length(body);
    int64_t lead_sent = minimum(transmission->progress, lead);
    int64_t body_sent = transmission->progress - lead_sent;
    int64_t bytes = body->bytes - body_sent;
    struct iovec parts[2] = {{outgoing + lead_sent, lead - lead_sent}};
    int count = 1;
    stage_lead(frames, transmission, lead);
    if (body->layout || bytes <= JOIN_LIMIT) {
        bytes = minimum(bytes, STAGE_SIZE - lead);
        payload_read(body, body_sent, outgoing + lead, bytes);
        parts[0].iov_len += bytes;
    } else {
        parts[count++] = (struct iovec){body->address + body_sent, bytes};
    }
    int64_t written = stream_write(&frames->stream, parts, count);
    transmission->progress += written;
    return written == lead - lead_sent + bytes;
}

bool frames_send(struct frames *frames, struct transmission *transmission)
{
    if (unlikely(frames->notes_owed) && !frames->is_writing && !frames_say(frames, 0))
        return false;
    if (frames->stream.is_full)
        return false;
    int64_t total = lead_length(&transmission->body) + transmission->body.bytes;
    while (write_some(frames, transmission) && transmission->progress < total)
        continue;
    frames->said_done = false;
    frames->is_writing = transmission->progress > 0 && transmission->progress < total;
    if (unlikely(frames->notes_owed))
        frames_say(frames, 0);
    return transmission->progress == total;
}

static struct peer *receiving_peer(const struct frames *frames)
{
    return frames->is_dropping ? NULL : frames->process.job->peers[frames->process.rank];
}

/* Returns the bytes of the body that it used. */
static int64_t take_packet(struct frames *frames, const struct packet_frame *frame, char *body,
                           int64_t available)
{
    int64_t length = (int64_t)(frame->shifted_length >> FRAME_LENGTH_SHIFT);
    struct peer *peer = peer_of(frames->process);
    if (unlikely(!peer))
        error_fatal("out of memory for a new peer");
    frames->heard_done = false;
    if (length > available) {
        frames->body_left = length;
        frames->is_dropping = false;
        packet_begin(peer, &frame->header, length);
        return 0;
    }
    /* The frame before the body has been read, so its place is free. */
    char *aligned = body - (uintptr_t)body % BODY_ALIGNMENT;
    if (aligned != body)
        memmove(aligned, body, length);
    packet_arrived(peer, &frame->header, aligned, length);
    return length;
}

static int64_t take_piece(struct frames *frames, const char *piece, int64_t available)
{
    int64_t bytes = minimum(available, frames->body_left);
    struct peer *peer = receiving_peer(frames);
    frames->body_left -= bytes;
    if (peer)
        packet_continue(peer, piece, bytes);
    return bytes;
}

/* False if the byte is no note. */
static bool take_note(struct frames *frames, enum stream_note note)
{
    if (note != NOTE_STAY && note != NOTE_DONE && note != NOTE_LEAVE)
        return false;
    frames->heard_done |= note != NOTE_STAY;
    frames->hear(frames, note);
    return true;
}

static void keep_partial_frame(struct frames *frames, const char *start, int length)
{
    frames->partial_length = length;
    frames->heard_done = false;
    memcpy(frames->partial, start, length);
}

/* False if the frame makes no sense. */
static bool read_frame(struct frames *frames, const char *bytes, struct packet_frame *frame)
{
    memcpy(frame, bytes, sizeof *frame);
    frames->heard_burst = frame->shifted_length & FRAME_IN_BURST;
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
        } else if ((uint8_t)*next == FILLER) {
            frames->heard_done = false;
            next++;
        } else if (unlikely(*next != 0)) {
            if (!take_note(frames, (uint8_t)*next++))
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
    const struct peer *peer = frames->body_left > 0 ? receiving_peer(frames) : NULL;
    if (!peer)
        return (struct iovec){0};
    const struct reception *reception = &peer->reception;
    int64_t room = reception->target.bytes - reception->position;
    if (reception->target.layout || room <= 0)
        return (struct iovec){0};
    return (struct iovec){reception->target.address + reception->position, minimum(room, frames->body_left)};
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
        packet_advance(receiving_peer(frames), direct);
    }
    memcpy(incoming, frames->partial, kept);
    frames->partial_length = 0;
    return take_frames(frames, incoming, incoming + kept + bytes - direct) ? ARRIVED_SOME : ARRIVED_NONSENSE;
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
    if (arrival == ARRIVED_SOME && frames->heard_burst)
        stream_hasten(&frames->stream);
    /* A read locks the socket against the delivery of the very bytes that it looks for. */
    for (int spin = 0; arrival == ARRIVED_NOTHING && frames->body_left > 0 && spin < SPINS_FOR_REST_OF_BODY;
         spin++)
        cpu_relax();
    return arrival;
}
