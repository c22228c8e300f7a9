/* The receiver's side of a rendezvous. It gets the data if its transport can and that pays, and otherwise has
 * it streamed. A get that fails is followed by a stream too. */
#include <stdlib.h>

#include "boot/boot.h"
#include "engine/counters.h"
#include "engine/gpu_message.h"
#include "engine/message.h"
#include "engine/peer.h"
#include "engine/protocol.h"
#include "engine/wait.h"
#include "memory/gpu.h"

/* With its source and the data going the other way, this fills a common last-level cache. */
enum { LEAST_BULK = 8 * MIB };

/* A get with a key, which may stay in flight. */
struct keyed_get {
    struct remote_operation operation;
    struct peer *peer;
    struct request *receive;
    const struct remote_access *access;
};

static int gets_in_flight;

struct request *rendezvous_find(const struct peer *peer, uint32_t token, enum request_state state)
{
    struct request *request = object_find_any(OBJECT_REQUEST, token);
    return request && request->state == state && request_peer(request) == peer ? request : NULL;
}

const struct remote_access *rendezvous_access_to(const struct peer *peer, const struct payload *payload)
{
    const struct remote_access *access = peer->transport->remote_access;
    if (likely(!payload->layout))
        return access;
    return access && payload->kind && access->takes_gpu_memory && payload_is_one_run(payload) ? access : NULL;
}

/* If that loses the peer, the receive has failed and may be gone. */
static void send_clear_to_send(const struct request *receive)
{
    struct peer *peer = request_peer(receive);
    peer->bytes_in_run = (peer->bytes_due > 0 ? peer->bytes_in_run : 0) + receive->payload.bytes;
    peer->bytes_due += receive->payload.bytes;
    struct header header = {.rendezvous = {.kind = PACKET_CTS,
                                           .send_token = receive->token,
                                           .receive_token = object_index(receive)}};
    packet_reply(peer, &header, &(struct clear_to_send){receive->payload.bytes},
                 sizeof(struct clear_to_send));
}

static void end_get(struct request *receive, bool has_failed)
{
    if (has_failed) {
        send_clear_to_send(receive);
        return;
    }
    struct peer *peer = request_peer(receive);
    struct header header = {.rendezvous = {.kind = PACKET_FIN, .send_token = receive->token}};
    request_complete(receive, MPI_SUCCESS);
    packet_reply(peer, &header, NULL, 0);
}

/* Receives that take many unexpected messages one by one would otherwise wait for the sender each time. */
static bool has_unexpected_backlog(void)
{
    enum { BACKLOG = 1024 };
    return counters.unexpected_messages > BACKLOG;
}

/* Whether this process has a long message for the peer too, and so depends on it in any case. */
static bool is_exchanging(const struct peer *peer)
{
    return peer->send_queue.first || rendezvous_find(peer, peer->latest_rts, REQUEST_RTS_SENT);
}

/* The two ends may have different transports for a moment, so the key must fit this one. With a backlog, once
 * the sender falls behind in reading the answers, waiting for it keeps them from piling up. */
static bool wants_get(struct peer *peer, const struct request *receive, const struct request_to_send *offer)
{
    const struct remote_access *access = rendezvous_access_to(peer, &receive->payload);
    if (!access || !offer->address || !offer->key_length != !access->register_memory)
        return false;
    bool pays = !access->get_pays || access->get_pays(peer, receive->payload.bytes, is_exchanging(peer));
    if (has_unexpected_backlog())
        pays = !peer->send_queue.first && (pays || !offer->key_length);
    return pays && access->reach(peer) == REACH_NOW;
}

/* The receive of a lost peer has been failed already. */
static void complete_keyed_get(struct remote_operation *operation, bool has_failed)
{
    struct keyed_get *get = CONTAINER_OF(operation, struct keyed_get, operation);
    outside_events--;
    gets_in_flight--;
    get->access->close_key(operation->key);
    if (!get->peer->error)
        end_get(get->receive, has_failed);
    free(get);
}

/* No packet is on its way while the get is in flight, which the deadlock detector must know. */
static void start_keyed_get(struct peer *peer, struct request *receive,
                            const struct remote_operation *operation, const struct request_to_send *offer)
{
    const struct remote_access *access = peer->transport->remote_access;
    struct keyed_get *get = malloc(sizeof *get);
    struct remote_key *key = get ? access->open_key(peer, offer->key, offer->key_length) : NULL;
    if (!key) {
        free(get);
        send_clear_to_send(receive);
        return;
    }
    *get = (struct keyed_get){*operation, peer, receive, access};
    get->operation.key = key;
    get->operation.complete = complete_keyed_get;
    outside_events++;
    gets_in_flight++;
    engine_mark_changed();
    enum access_result result = access->get(peer, &get->operation);
    if (result != ACCESS_IN_FLIGHT)
        complete_keyed_get(&get->operation, result == ACCESS_FAILED);
}

static bool have_gets_ended(const struct wait *wait)
{
    (void)wait;
    return gets_in_flight == 0;
}

void receives_await_gets(void)
{
    engine_wait(&(struct wait){.is_over = have_gets_ended, .purpose = "for the data of a freed receive"});
}

/* Without a key, a get is a copy by the kernel, and has ended when the call returns. */
static void copy_from_sender(struct peer *peer, struct request *receive, struct remote_operation *operation)
{
    enum access_result result = peer->transport->remote_access->get(peer, operation);
    ASSERT(result != ACCESS_IN_FLIGHT);
    if (result == ACCESS_DONE)
        counters.single_copy_bytes += operation->bytes;
    end_get(receive, result == ACCESS_FAILED);
}

static void copy_from_self(struct peer *self, struct request *receive)
{
    struct request *send = rendezvous_find(self, receive->token, REQUEST_RTS_SENT);
    int error = payload_copy(&receive->payload, &send->payload);
    rendezvous_end_send(send, error);
    request_complete(receive, error);
    engine_mark_changed();
}

void rendezvous_start(struct request *receive, const struct request_to_send *offer)
{
    struct peer *peer;
    int error = comm_peer(receive->comm, receive->entry.source, &peer);
    if (error || peer->error) {
        request_complete(receive, error ? error : peer_explain_loss(peer));
        return;
    }
    receive->token = offer->token;
    struct remote_operation get = {.local = payload_start(&receive->payload),
                                   .remote = offer->address,
                                   .bytes = receive->payload.bytes,
                                   .kind = receive->payload.kind};
    if (peer->process.job == boot.job && peer->process.rank == boot.rank)
        copy_from_self(peer, receive);
    else if (get.bytes == 0)
        end_get(receive, false);
    else if (unlikely(offer->is_ipc))
        end_get(receive, !gpu_receive_by_ipc(peer, receive, offer));
    else if (!wants_get(peer, receive, offer))
        send_clear_to_send(receive);
    else if (offer->key_length > 0)
        start_keyed_get(peer, receive, &get, offer);
    else
        copy_from_sender(peer, receive, &get);
}

void rendezvous_begin_data(struct peer *peer, const struct header *header, int64_t length)
{
    struct request *receive = rendezvous_find(peer, header->rendezvous.receive_token, REQUEST_MATCHED);
    int64_t offset = (int64_t)header->rendezvous.offset * SEGMENT_UNIT;
    peer->bytes_due -= length;
    if (!receive || length > receive->payload.bytes - offset)
        return;
    struct reception *reception = &peer->reception;
    reception->subject = offset + length == receive->payload.bytes ? receive : NULL;
    reception->is_bulk = peer->bytes_in_run >= LEAST_BULK;
    reception->target = receive->payload;
    reception->target.bytes = length;
    if (unlikely(receive->payload.kind))
        gpu_receive_begin(reception, receive, offset, length);
    else if (receive->payload.layout)
        reception->layout_offset = offset;
    else
        reception->target.address += offset;
}

void rendezvous_no_data(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    (void)body;
    (void)length;
    struct request *receive = rendezvous_find(peer, header->rendezvous.receive_token, REQUEST_MATCHED);
    if (!receive)
        return;
    peer->bytes_due -= receive->payload.bytes - (int64_t)header->rendezvous.offset * SEGMENT_UNIT;
    int error =
        error_mark_secondary(fail(MPI_ERR_OTHER, "rank %d of %s could not read its message from its GPU",
                                  receive->entry.source, comm_name(receive->comm)));
    request_complete(receive, receive->payload.kind ? gpu_finish(receive->payload.kind->gpu, error) : error);
}
