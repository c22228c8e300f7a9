/* Any bytes on a stream give the same packets, notes and control messages however the reads cut them, and
 * nothing is written beyond a target.
 *
 * sources: src/net/framing.c
 */
#include <stdlib.h>

#include "net/framing.h"
#include <string.h>

enum { TARGET_SIZE = 40 };

static struct {
    const uint8_t *next;
    size_t left;
    size_t piece;
    uint64_t digest;
    struct header header; /* of the packet under way */
    int64_t length;
    int64_t position;
} run;

static _Alignas(8) char target[TARGET_SIZE];

static void digest(const void *bytes, int64_t length)
{
    for (int64_t index = 0; index < length; index++)
        run.digest = run.digest * 1000003 + ((const uint8_t *)bytes)[index] + 1;
}

int64_t stream_read(struct stream *stream, struct iovec *parts, int count)
{
    (void)stream;
    int64_t wanted = minimum((int64_t)run.piece, (int64_t)run.left);
    int64_t done = 0;
    for (int index = 0; index < count; index++) {
        int64_t bytes = minimum((int64_t)parts[index].iov_len, wanted - done);
        memcpy(parts[index].iov_base, run.next + done, bytes);
        done += bytes;
    }
    run.next += done;
    run.left -= done;
    return done > 0 ? done : -1;
}

void stream_quick_ack(struct stream *stream)
{
    (void)stream;
}

/* Receiving sends nothing. */
int64_t stream_write(struct stream *stream, struct iovec *parts, int count)
{
    (void)stream, (void)parts, (void)count;
    abort();
}

static void packet_arrived(struct process sender, const struct header *header, const void *body,
                           int64_t length)
{
    (void)sender;
    if (run.position != run.length || (uintptr_t)body % 8 != 0)
        abort();
    digest(header, sizeof *header);
    digest(body, minimum(length, TARGET_SIZE));
}

static void packet_begin(struct process sender, const struct header *header, int64_t length)
{
    (void)sender;
    run.header = *header;
    run.length = length;
    run.position = 0;
}

static void packet_advance(struct process sender, int64_t bytes)
{
    run.position += bytes;
    if (run.position >= run.length)
        packet_arrived(sender, &run.header, target, run.length);
}

static struct iovec direct_target(struct process sender)
{
    (void)sender;
    return run.position < TARGET_SIZE ? (struct iovec){target + run.position, TARGET_SIZE - run.position}
                                      : (struct iovec){0};
}

static void packet_continue(struct process sender, const void *piece, int64_t bytes)
{
    struct iovec room = direct_target(sender);
    if (room.iov_len > 0)
        memcpy(room.iov_base, piece, minimum(bytes, (int64_t)room.iov_len));
    packet_advance(sender, bytes);
}

struct net_callbacks net_callbacks = {.stream =
                                          &(const struct stream_transport){.packet_arrived = packet_arrived,
                                                                           .packet_begin = packet_begin,
                                                                           .packet_continue = packet_continue,
                                                                           .packet_advance = packet_advance,
                                                                           .direct_target = direct_target}};

static void control_arrived(struct frames *frames, int type, const void *body, int64_t length)
{
    (void)frames;
    digest(&type, sizeof type);
    digest(body, length);
}

static void close_message_arrived(struct frames *frames, enum close_message note)
{
    (void)frames;
    digest(&note, sizeof note);
}

static uint64_t receive(const uint8_t *data, size_t size, size_t piece)
{
    struct frames frames = {.close_message_arrived = close_message_arrived,
                            .control_arrived = control_arrived};
    memset(&run, 0, sizeof run);
    run.next = data;
    run.left = size;
    run.piece = piece;
    enum arrival arrival;
    while ((arrival = frames_receive(&frames)) == ARRIVED_SOME)
        continue;
    digest(&arrival, sizeof arrival);
    frames_free(&frames);
    return run.digest;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0 && receive(data + 1, size - 1, data[0] + 1) != receive(data + 1, size - 1, size))
        abort();
    return 0;
}
