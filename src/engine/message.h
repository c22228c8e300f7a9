/* Matched messages: what point-to-point calls, collectives, windows and files are built from.
 *
 * Nothing here blocks. A request retains its communicator and its payload's layout. A message that is longer
 * than its receive fills the buffer, and the receive fails with MPI_ERR_TRUNCATE.
 */
#pragma once

#include "engine/counters.h"
#include "engine/packet.h"
#include "engine/request.h"

struct envelope {
    struct comm *comm;
    enum lane lane;
    int rank; /* a target of the communicator; for a receive, also MPI_ANY_SOURCE */
    int tag;  /* not negative; for a receive, also MPI_ANY_TAG */
};

static inline struct envelope envelope_of(const struct request *request)
{
    return (struct envelope){request->comm, request_lane(request), request->entry.source, request->entry.tag};
}

static inline struct header envelope_header(enum packet_kind kind, const struct envelope *envelope)
{
    struct comm_id id = comm_id_at(envelope->comm, envelope->rank);
    return header_with_envelope(kind, envelope->lane, id.generation, id.slot, envelope->comm->rank,
                                envelope->tag);
}

/* Whether a receive with this envelope takes a message with this header. The queues come to the same: the
 * header's communicator and lane select one, and match_accepts searches it. */
static inline bool envelope_accepts(const struct envelope *envelope, const struct header *header)
{
    return header->lane == envelope->lane && header->slot == object_index(envelope->comm) &&
           header->generation == envelope->comm->generation &&
           match_accepts(envelope->rank, envelope->tag, header->source, header->tag);
}

/* The fast path: writes a short message straight into the peer's ring, if nothing is in the way. */
static ALWAYS_INLINE bool send_fast_path(const struct envelope *envelope, const struct payload *payload)
{
    struct peer *peer = envelope->comm->peers[envelope->rank];
    int64_t bytes = payload->bytes;
    if (unlikely(!peer || bytes > peer->fast_path_limit || payload->layout))
        return false;
    struct record *record = ring_reserve(&peer->ring, bytes);
    if (unlikely(!record))
        return false;
    struct header header = envelope_header(PACKET_EAGER, envelope);
    copy_bytes(record->body, payload->address, bytes);
    packet_publish(peer, record, &header, bytes);
    counters.messages_sent++;
    counters.bytes_sent += bytes;
    return true;
}

/* The same for up to COPY_INLINE_LIMIT bytes to a peer that has no ring, where its transport can. */
bool send_at_once(struct comm *comm, enum lane lane, int rank, int tag, const void *address, int64_t bytes);

/* Every other send. `flags` is zero or REQUEST_SYNCHRONOUS. Outside LANE_INTERNAL it may take in what has
 * arrived. */
int send_start_queued(const struct envelope *envelope, const struct payload *payload, int flags,
                      struct request **request);

/* `*request` is NULL if the payload has already left, as short ones usually have. */
static inline int send_start(const struct envelope *envelope, const struct payload *payload,
                             struct request **request)
{
    *request = NULL;
    return send_fast_path(envelope, payload) ? MPI_SUCCESS : send_start_queued(envelope, payload, 0, request);
}

/* Completes only once a receive has matched it. */
static inline int send_start_synchronous(const struct envelope *envelope, const struct payload *payload,
                                         struct request **request)
{
    return send_start_queued(envelope, payload, REQUEST_SYNCHRONOUS, request);
}

/* Abandons a send or receive, and frees `memory`, where its payload starts, once that is no longer needed.
 * Either may be NULL. */
void message_abandon_with_memory(struct request *request, void *memory);

/* Blocks until the sends that the program gave up are complete. */
void sends_await_abandoned(void);

/* Blocks until no get is in flight, so that each sender has been sent its finish. */
void receives_await_gets(void);

/* Always gives a request, which may be complete already. */
int receive_start(const struct envelope *envelope, const struct payload *payload, struct request **request);

extern INTERNAL uint64_t receives_posted;

/* The end of receive_start, for a receive that no message is waiting for. */
static ALWAYS_INLINE void receive_post(struct request *request, const struct envelope *envelope)
{
    request->state = REQUEST_POSTED;
    request->entry.source = envelope->rank;
    request->entry.tag = envelope->tag;
    request->order = receives_posted++;
    counters.posted_receives++;
    match_append(&envelope->comm->lanes[envelope->lane].posted, &request->entry);
}

/* Takes a send or receive back if it has not been matched. It completes either way. */
int message_cancel(struct request *request);

/* The oldest unexpected message that a receive would match, or NULL. Does not poll. */
struct message *message_find(const struct envelope *envelope);
void message_describe(const struct message *message, int *source, int *tag, int64_t *bytes);

/* Takes a message that message_find gave out of matching, and receives it later. */
void message_claim(const struct envelope *envelope, struct message *message);
int message_receive(struct message *message, const struct payload *payload, struct request **request);

/* Makes MPI_MESSAGE_NO_PROC. */
int message_prepare(void);
