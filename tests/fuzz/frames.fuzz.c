/* Any bytes on a stream give the engine the same packets and notes however the reads cut them, and nothing is
 * written beyond a target.
 *
 * sources: src/net/framing.c
 */
#include <stdlib.h>

#include "net/framing.h"

enum { TARGET_SIZE = 40 };

static struct {
    const uint8_t *next;
    size_t left;
    size_t piece;
    uint64_t digest;
    struct peer peer;
} run;

static char target[TARGET_SIZE];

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

void stream_hasten(struct stream *stream)
{
    (void)stream;
}

/* Receiving sends nothing. */
int64_t stream_write(struct stream *stream, struct iovec *parts, int count)
{
    (void)stream, (void)parts, (void)count;
    abort();
}

void datatype_gather(const struct datatype *datatype, const char *address, int64_t position, void *packed,
                     int64_t bytes)
{
    (void)datatype, (void)address, (void)position, (void)packed, (void)bytes;
    abort();
}

struct peer *peer_of(struct process process)
{
    return process.job->peers[process.rank];
}

void packet_arrived(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    if (peer->reception.position != peer->reception.length || (uintptr_t)body % 8 != 0)
        abort();
    digest(header, sizeof *header);
    digest(body, minimum(length, TARGET_SIZE));
}

void packet_begin(struct peer *peer, const struct header *header, int64_t length)
{
    peer->reception = (struct reception){
        .target = payload_of_bytes(target, TARGET_SIZE), .length = length, .header = *header};
}

void packet_advance(struct peer *peer, int64_t bytes)
{
    struct reception *reception = &peer->reception;
    reception->position += bytes;
    if (reception->position >= reception->length)
        packet_arrived(peer, &reception->header, target, reception->length);
}

void packet_continue(struct peer *peer, const void *piece, int64_t bytes)
{
    int64_t position = peer->reception.position;
    if (position < TARGET_SIZE)
        memcpy(target + position, piece, minimum(bytes, TARGET_SIZE - position));
    packet_advance(peer, bytes);
}

static void hear(struct frames *frames, enum stream_note note)
{
    (void)frames;
    digest(&note, sizeof note);
}

static uint64_t receive(const uint8_t *data, size_t size, size_t piece)
{
    struct job job = {.size = 1, .peers = (struct peer *[]){&run.peer}};
    struct frames frames = {.process.job = &job, .hear = hear};
    memset(&run, 0, sizeof run);
    run.next = data;
    run.left = size;
    run.piece = piece;
    enum arrival arrival;
    while ((arrival = frames_receive(&frames)) == ARRIVED_SOME)
        continue;
    digest(&arrival, sizeof arrival);
    return run.digest;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0 && receive(data + 1, size - 1, data[0] + 1) != receive(data + 1, size - 1, size))
        abort();
    return 0;
}
