/* Messages that arrive before their receive, and the flow control that bounds them.
 *
 * Everything that arrives is taken in. Once the data held passes DUNLIN_BUFFER_LIMIT, each peer that adds to
 * it is told to pause, and then sends envelopes alone until half of the data has been received.
 */
#pragma once

#include "engine/protocol.h"

enum { MESSAGE_INLINE_LIMIT = 16 };

enum message_form {
    MESSAGE_INLINE,
    MESSAGE_HELD,
    MESSAGE_ARRIVING, /* held, and still the subject of its peer's reception */
    MESSAGE_RTS,
    MESSAGE_BROKEN, /* its peer was lost while it arrived */
};

/* A flood makes millions of these, so they fit one cache line. One is live only once a matched probe claims
 * it. */
struct message {
    struct object object;
    uint8_t form;
    union {
        struct match_entry entry;
        struct comm *claimed_on; /* retained; leaves the entry's source and tag alone */
    };
    int64_t bytes;
    union {
        char inline_data[MESSAGE_INLINE_LIMIT];
        struct {
            char *data;
            struct peer *peer; /* while it arrives */
        };
        struct {
            union {
                uint64_t address;
                struct request_to_send *with_key; /* from malloc */
            };
            uint32_t token;
            bool has_key;
        };
    };
};

/* Both append a message to the queue. The caller fills the first one's data. */
struct message *unexpected_add(struct match_queue *queue, struct peer *peer, const struct header *header,
                               int64_t bytes);
void unexpected_add_rts(struct match_queue *queue, const struct peer *peer, const struct header *header,
                        const struct request_to_send *offer);

/* Frees a message that is in no queue. */
void unexpected_free(struct message *message);

void unexpected_discard_all(struct match_queue *queue);

packet_handler unexpected_pause_or_resume;

static inline struct message *message_of_entry(const struct match_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct message, entry) : NULL;
}

static inline char *message_data(struct message *message)
{
    return message->form == MESSAGE_INLINE ? message->inline_data : message->data;
}
