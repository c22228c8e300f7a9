/* Matching: where receives and messages meet, whichever comes first. receive_fast_path.h takes a short cut
 * past the queues, by the same rule. */
#include <inttypes.h>

#include "boot/boot.h"
#include "engine/gpu_message.h"
#include "engine/message.h"
#include "engine/peer.h"
#include "engine/receive_by_polling.h"
#include "engine/revocation.h"
#include "engine/unexpected.h"
#include "engine/wait.h"

uint64_t receives_posted;

static bool is_older(const struct match_entry *left, const struct match_entry *right)
{
    return request_of_entry(left)->order < request_of_entry(right)->order;
}

static COLD int explain_truncation(const struct request *request, int64_t bytes)
{
    const char *name = comm_name(request->comm);
    if (request_lane(request) == LANE_COLLECTIVE)
        return fail(MPI_ERR_TRUNCATE,
                    "rank %d of %s sent %" PRId64 " bytes where this rank expects %" PRId64
                    "; the ranks disagree on a count or a datatype",
                    request->entry.source, name, bytes, request->payload.bytes);
    return fail(MPI_ERR_TRUNCATE,
                "a message of %" PRId64 " bytes from rank %d (tag %d, %s) does not fit the %" PRId64
                "-byte buffer",
                bytes, request->entry.source, request->entry.tag, name, request->payload.bytes);
}

static ALWAYS_INLINE void pair(struct request *request, int source, int tag, int64_t bytes)
{
    request->state = REQUEST_MATCHED;
    request->entry.source = source;
    request->entry.tag = tag;
    if (unlikely(bytes > request->payload.bytes))
        request->error = explain_truncation(request, bytes);
    else
        request->payload.bytes = bytes;
    counters.messages_received++;
    counters.bytes_received += request->payload.bytes;
}

static ALWAYS_INLINE void fill_and_complete(struct request *request, const void *data)
{
    const struct payload *payload = &request->payload;
    int error = MPI_SUCCESS;
    if (unlikely(payload->layout))
        error = payload_scatter(payload, 0, data, payload->bytes);
    else
        copy_bytes(payload->address, data, payload->bytes);
    request_complete(request, error);
}

/* NULL if the communicator is gone; nobody can receive the message then. */
static ALWAYS_INLINE struct lane_queues *queues_of(const struct header *header)
{
    struct comm *comm = comm_find(header->slot, header->generation);
    return likely(comm) ? &comm->lanes[header->lane & REQUEST_LANE_MASK] : NULL;
}

static ALWAYS_INLINE struct request *take_receive(struct lane_queues *queues, const struct header *header,
                                                  int64_t bytes)
{
    struct match_entry *entry = match_find_receive(&queues->posted, header->source, header->tag, is_older);
    if (!entry)
        return NULL;
    match_remove(&queues->posted, entry);
    counters.posted_receives--;
    pair(request_of_entry(entry), header->source, header->tag, bytes);
    if (unlikely(engine_callbacks.matching))
        engine_callbacks.matching->match(request_of_entry(entry), NULL);
    return request_of_entry(entry);
}

static NEVER_INLINE void take_in(struct peer *peer, const struct header *header, const void *body,
                                 int64_t length)
{
    if (unlikely(header->kind != PACKET_EAGER)) {
        packet_dispatch(peer, header, body, length);
        return;
    }
    peer->packets_received++;
    struct lane_queues *queues = queues_of(header);
    if (unlikely(!queues))
        return;
    struct request *request = take_receive(queues, header, length);
    if (likely(request))
        fill_and_complete(request, body);
    else
        copy_bytes(message_data(unexpected_add(&queues->unexpected, peer, header, length)), body, length);
}

/* The usual packet is a short message for the oldest receive, and needs no call. */
void packet_arrived(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    if (peer->polled_receive && polled_receive_take(peer, header, body, length))
        return;
    struct lane_queues *queues =
        header->kind == PACKET_EAGER && (uint64_t)length <= COPY_INLINE_LIMIT ? queues_of(header) : NULL;
    struct match_entry *oldest =
        likely(queues && !queues->posted.index) ? match_first(&queues->posted) : NULL;
    struct request *request = likely(oldest) ? request_of_entry(oldest) : NULL;
    if (unlikely(!request || !match_accepts(oldest->source, oldest->tag, header->source, header->tag) ||
                 request->flags > REQUEST_LANE_MASK || request->payload.layout ||
                 length > request->payload.bytes)) {
        take_in(peer, header, body, length);
        return;
    }
    list_remove(&queues->posted.entries, &oldest->link);
    counters.posted_receives--;
    peer->packets_received++;
    pair(request, header->source, header->tag, length);
    request->state = REQUEST_COMPLETE;
    copy_bytes(request->payload.address, body, length);
}

static void receive_rest_into(struct peer *peer, struct request *request)
{
    request->comm->targets->peers[request->entry.source] = peer;
    peer->reception.target = request->payload;
    peer->reception.subject = request;
    if (unlikely(request->payload.kind))
        gpu_receive_begin(&peer->reception, request, 0, request->payload.bytes);
}

void receive_begin_eager(struct peer *peer, const struct header *header, int64_t length)
{
    struct lane_queues *queues = queues_of(header);
    struct request *request = queues ? take_receive(queues, header, length) : NULL;
    if (request) {
        receive_rest_into(peer, request);
    } else if (queues) {
        struct message *message = unexpected_add(&queues->unexpected, peer, header, length);
        message->form = MESSAGE_ARRIVING;
        message->peer = peer;
        peer->reception.target = payload_of_bytes(message->data, length);
        peer->reception.subject = message;
    }
}

void receive_request_to_send(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    const struct request_to_send *offer = body;
    struct lane_queues *queues = queues_of(header);
    if (!queues || length < (int64_t)sizeof *offer || length != (int64_t)sizeof *offer + offer->key_length)
        return;
    struct request *request = take_receive(queues, header, offer->bytes);
    if (request)
        rendezvous_start(request, offer);
    else
        unexpected_add_rts(&queues->unexpected, peer, header, offer);
}

/* Gives a receive the message, which is in no queue any more. */
static void consume(struct request *request, struct message *message)
{
    pair(request, message->entry.source, message->entry.tag, message->bytes);
    if (unlikely(engine_callbacks.matching))
        engine_callbacks.matching->match(request, message);
    if (message->form == MESSAGE_RTS) {
        rendezvous_start(request, message->has_key ? message->with_key
                                                   : &(struct request_to_send){.bytes = message->bytes,
                                                                               .address = message->address,
                                                                               .token = message->token});
    } else if (message->form == MESSAGE_ARRIVING) {
        const struct reception *reception = &message->peer->reception;
        receive_rest_into(message->peer, request);
        payload_write(&reception->target, 0, message->data,
                      minimum(reception->position, reception->target.bytes));
        message->form = MESSAGE_HELD;
    } else if (message->form == MESSAGE_BROKEN) {
        int error = boot.tolerates_faults ? MPIX_ERR_PROC_FAILED : MPI_ERR_PROC_ABORTED;
        request_complete(request,
                         fail(error, "rank %d was lost in the middle of its message", message->entry.source));
    } else {
        fill_and_complete(request, message_data(message));
    }
    unexpected_free(message);
}

void receive_withdraw(struct request *request, int error)
{
    match_remove(&request->comm->lanes[request_lane(request)].posted, &request->entry);
    counters.posted_receives--;
    request->payload.bytes = 0;
    request_complete(request, error);
}

/* A program may retry a failed receive in a loop, and must still make progress then. */
static COLD void check_new_receive(struct request *request, enum lane lane)
{
    int error = comm_check_lane(request->comm, lane);
    if (error)
        receive_withdraw(request, error);
    else
        receive_check_losses(request);
    if (request->error && lane != LANE_INTERNAL)
        engine_poll();
}

int receive_start(const struct envelope *envelope, const struct payload *payload, struct request **result)
{
    struct request *request = request_take(REQUEST_RECEIVE, envelope->comm, envelope->lane, payload);
    if (unlikely(!request))
        return fail_no_memory("a request");
    *result = request;
    if (unlikely(engine_callbacks.matching))
        engine_callbacks.matching->prepare(request);
    struct lane_queues *queues = &envelope->comm->lanes[envelope->lane];
    struct match_entry *early = match_find_message(&queues->unexpected, envelope->rank, envelope->tag);
    if (early && likely(!comm_lane_is_closed(envelope->comm, envelope->lane))) {
        match_remove(&queues->unexpected, early);
        consume(request, message_of_entry(early));
        return MPI_SUCCESS;
    }
    receive_post(request, envelope);
    if (unlikely(lost_or_revoked_count > 0))
        check_new_receive(request, envelope->lane);
    return MPI_SUCCESS;
}

struct message *message_find(const struct envelope *envelope)
{
    struct match_queue *queue = &envelope->comm->lanes[envelope->lane].unexpected;
    return message_of_entry(match_find_message(queue, envelope->rank, envelope->tag));
}

void message_describe(const struct message *message, int *source, int *tag, int64_t *bytes)
{
    *source = message->entry.source;
    *tag = message->entry.tag;
    *bytes = message->bytes;
}

void message_claim(const struct envelope *envelope, struct message *message)
{
    match_remove(&envelope->comm->lanes[envelope->lane].unexpected, &message->entry);
    message->claimed_on = comm_retain(envelope->comm);
    message->object.id |= OBJECT_LIVE;
}

int message_receive(struct message *message, const struct payload *payload, struct request **request)
{
    struct comm *comm = message->claimed_on;
    *request = request_take(REQUEST_RECEIVE, comm, LANE_USER, payload);
    if (!*request)
        return fail_no_memory("a request");
    if (unlikely(engine_callbacks.matching))
        engine_callbacks.matching->prepare(*request);
    consume(*request, message);
    comm_release(comm);
    return MPI_SUCCESS;
}

int message_prepare(void)
{
    bool is_made = object_predefine(OBJECT_MESSAGE, sizeof(struct message), MESSAGE_NO_PROC);
    return is_made ? MPI_SUCCESS : fail_no_memory("MPI_MESSAGE_NO_PROC");
}
