#include "engine/unexpected.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/settings.h"
#include "engine/counters.h"
#include "engine/peer.h"

_Static_assert(sizeof(struct message) == CACHE_LINE, "the memory that a flood takes rests on it");

static bool has_paused_any;

static struct message *append(struct match_queue *queue, const struct peer *peer, const struct header *header,
                              int64_t bytes)
{
    struct message *message = object_take(OBJECT_MESSAGE, sizeof *message);
    if (!message)
        error_fatal("out of memory with %" PRIu64 " messages that wait for their receives",
                    counters.unexpected_messages);
    object_retire(message);
    message->entry.source = header->source;
    message->entry.tag = header->tag;
    message->bytes = bytes;
    match_append(queue, &message->entry);
    counters.unexpected_messages++;
    if (unlikely(engine_callbacks.unexpected_message) && header->lane == LANE_USER)
        engine_callbacks.unexpected_message(header, bytes);
    if (unlikely(engine_callbacks.matching))
        engine_callbacks.matching->keep(peer, header, message);
    return message;
}

struct message *unexpected_add(struct match_queue *queue, struct peer *peer, const struct header *header,
                               int64_t bytes)
{
    struct message *message = append(queue, peer, header, bytes);
    message->form = bytes <= MESSAGE_INLINE_LIMIT ? MESSAGE_INLINE : MESSAGE_HELD;
    if (message->form == MESSAGE_HELD) {
        message->data = malloc(bytes);
        if (!message->data)
            error_fatal("out of memory for a message of %" PRId64 " bytes that came before its receive",
                        bytes);
    }
    counters.unexpected_bytes += bytes + sizeof *message;
    if (unlikely(counters.unexpected_bytes > (uint64_t)settings.buffer_limit) && !peer->was_told_to_pause) {
        peer->was_told_to_pause = true;
        has_paused_any = true;
        packet_reply(peer, &(struct header){.kind = PACKET_PAUSE}, NULL, 0);
    }
    return message;
}

void unexpected_add_rts(struct match_queue *queue, const struct peer *peer, const struct header *header,
                        const struct request_to_send *offer)
{
    struct message *message = append(queue, peer, header, offer->bytes);
    message->form = MESSAGE_RTS;
    message->token = offer->token;
    /* Without memory for the key, the data is streamed. */
    size_t length = sizeof *offer + offer->key_length;
    struct request_to_send *copy = offer->key_length > 0 ? malloc(length) : NULL;
    message->has_key = copy;
    if (copy)
        message->with_key = memcpy(copy, offer, length);
    else
        message->address = offer->key_length > 0 ? 0 : offer->address;
}

static COLD void resume_all(void)
{
    has_paused_any = false;
    for (struct link *link = jobs.first; link; link = link->next) {
        const struct job *job = CONTAINER_OF(link, struct job, link);
        for (int rank = 0; rank < job->size; rank++) {
            struct peer *peer = job->peers[rank];
            if (peer && peer->was_told_to_pause) {
                peer->was_told_to_pause = false;
                packet_reply(peer, &(struct header){.kind = PACKET_RESUME}, NULL, 0);
            }
        }
    }
}

void unexpected_free(struct message *message)
{
    if (message->form == MESSAGE_ARRIVING) {
        message->peer->reception.target = payload_of_bytes(NULL, 0);
        message->peer->reception.subject = NULL;
    }
    if (message->form != MESSAGE_RTS) {
        if (message->form != MESSAGE_INLINE)
            free(message->data);
        counters.unexpected_bytes -= message->bytes + sizeof *message;
    }
    if (message->form == MESSAGE_RTS && message->has_key)
        free(message->with_key);
    counters.unexpected_messages--;
    object_destroy(message);
    if (unlikely(has_paused_any) && counters.unexpected_bytes <= (uint64_t)settings.buffer_limit / 2)
        resume_all();
}

void unexpected_discard_all(struct match_queue *queue)
{
    struct match_entry *entry;
    while ((entry = match_first(queue))) {
        match_remove(queue, entry);
        unexpected_free(message_of_entry(entry));
    }
}

void unexpected_pause_or_resume(struct peer *peer, const struct header *header, const void *body,
                                int64_t length)
{
    (void)body;
    (void)length;
    peer->is_paused = header->kind == PACKET_PAUSE;
    peer_update_fast_path(peer);
}
