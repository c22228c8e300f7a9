/* The sender's side of a rendezvous: it sends a request to send, and acts on the answer. */
#include <stdlib.h>

#include "engine/gpu_message.h"
#include "engine/peer.h"
#include "engine/protocol.h"

/* The memory of a send, while its receiver may get it with a key. */
struct registered_send {
    const struct remote_access *access;
    struct registration *registration;
    uint64_t body[]; /* of the request to send */
};

_Static_assert(sizeof(struct request_to_send) <= sizeof((struct peer){0}.short_body), "it is built there");

/* NULL if that fails. The data is then streamed. */
static struct registered_send *register_data(const struct remote_access *access,
                                             const struct payload *payload)
{
    struct registration *registration = access->register_memory(payload, false);
    if (!registration)
        return NULL;
    struct registered_send *registered =
        malloc(sizeof *registered + sizeof(struct request_to_send) + registration->key_length);
    if (registered)
        *registered = (struct registered_send){access, registration};
    else
        access->deregister(registration);
    return registered;
}

struct payload rendezvous_request_to_send(struct peer *peer, struct request *send)
{
    struct request_to_send *by_ipc = unlikely(send->payload.kind) ? gpu_send_offer(send) : NULL;
    if (by_ipc)
        return payload_of_bytes(by_ipc, (int64_t)sizeof *by_ipc + by_ipc->key_length);
    const struct remote_access *access = rendezvous_access_to(peer, &send->payload);
    bool needs_key = access && access->register_memory;
    if (needs_key && send->payload.bytes >= access->least_to_register && access->reach(peer) == REACH_NOW)
        send->registered = register_data(access, &send->payload);
    struct request_to_send *body = (void *)(send->registered ? send->registered->body : peer->short_body);
    *body = (struct request_to_send){.bytes = send->payload.bytes, .token = object_index(send)};
    if (send->registered || (access && !needs_key))
        body->address = (uintptr_t)payload_start(&send->payload);
    if (send->registered) {
        body->key_length = (uint16_t)send->registered->registration->key_length;
        memcpy(body->key, send->registered->registration->key, body->key_length);
    }
    peer->latest_rts = body->token;
    return payload_of_bytes(body, (int64_t)sizeof *body + body->key_length);
}

static void deregister_data(struct request *send)
{
    ASSERT(send->state == REQUEST_QUEUED || send->state == REQUEST_RTS_SENT);
    if (!send->registered)
        return;
    send->registered->access->deregister(send->registered->registration);
    free(send->registered);
}

void rendezvous_end_send(struct request *send, int error)
{
    deregister_data(send);
    if (unlikely(send->payload.kind))
        gpu_send_release(send);
    request_complete(send, error);
}

void rendezvous_clear_to_send(struct peer *peer, const struct header *header, const void *body,
                              int64_t length)
{
    const struct clear_to_send *wanted = body;
    struct request *send = rendezvous_find(peer, header->rendezvous.send_token, REQUEST_RTS_SENT);
    if (!send || length != sizeof *wanted || wanted->bytes <= 0 || wanted->bytes > send->payload.bytes)
        return;
    deregister_data(send);
    send->state = REQUEST_STREAMING;
    send->payload.bytes = wanted->bytes;
    send->token = header->rendezvous.receive_token;
    send->units_sent = 0;
    send_queue_add(peer, send);
}

void rendezvous_finish(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    (void)body;
    (void)length;
    struct request *send = rendezvous_find(peer, header->rendezvous.send_token, REQUEST_RTS_SENT);
    if (send)
        rendezvous_end_send(send, MPI_SUCCESS);
}
