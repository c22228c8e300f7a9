#include "transport/tcp/write_packet.h"

enum {
    /* A body up to this length is copied behind its frame, as one buffer is cheaper to send than two. */
    JOIN_LIMIT = 2 * KIB,
    STAGE_SIZE = 128 * KIB,
};

/* All streams share it: nothing stays in it between calls. */
static _Alignas(CACHE_LINE) char outgoing[STAGE_SIZE];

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
        transmission_read(transmission, body_sent, outgoing + lead, bytes);
        parts[0].iov_len += bytes;
    } else {
        parts[count++] = (struct iovec){body->address + body_sent, bytes};
    }
    int64_t written = stream_write(&frames->stream, parts, count);
    transmission->progress += written;
    return written == lead - lead_sent + bytes;
}

/* A packet is done only once the kernel has all of it: the program may not call MPI again for long. */
bool write_packet(struct frames *frames, struct transmission *transmission)
{
    if (unlikely(frames_are_queued(frames)) && !frames->is_writing && !frames_flush(frames))
        return false;
    if (frames->stream.is_full)
        return false;
    int64_t total = lead_length(&transmission->body) + transmission->body.bytes;
    if (unlikely(transmission->progress == total))
        stream_write(&frames->stream, NULL, 0);
    while (transmission->progress < total && write_some(frames, transmission))
        continue;
    bool is_done = transmission->progress == total && !frames->stream.has_unsent;
    frames->has_sent_done = false;
    frames->is_writing = transmission->progress > 0 && !is_done;
    if (unlikely(frames_are_queued(frames)))
        frames_flush(frames);
    return is_done;
}
