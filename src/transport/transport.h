/* What the engine asks of a transport, and what a transport calls in return.
 *
 * A transport carries packets from one process to another, whole and in order. A packet is a fixed header,
 * which the transport does not read, and a body of any length. Each direction of a pair uses one transport at
 * a time. The engine queues what is to be sent, and offers it one packet after the other, with up to
 * `send_depth` of them in flight.
 *
 * A transport never blocks, and always takes in what arrives: refusing to read would deadlock legal programs.
 * Before the process sleeps, anything that it waits for must be able to wake it: a watched descriptor
 * (node/watch.h), or its doorbell (node/doorbell.h).
 */
#pragma once

#include "base/assert.h"
#include "boot/job.h"
#include "datatype/datatype.h"
#include "transport/remote_access.h"
#include "transport/ring.h"

/* The packet that the engine is offering to a peer's transport. */
struct transmission {
    struct header header;
    struct payload body;
    int64_t layout_offset; /* where the body starts in a payload that has a layout */
    bool is_transient;     /* the body's memory is not kept while the packet is in flight */
    int64_t progress;      /* starts at zero, and is the transport's to use */
};

static inline void transmission_read(const struct transmission *transmission, int64_t position, void *to,
                                     int64_t bytes)
{
    payload_read(&transmission->body, transmission->layout_offset + position, to, bytes);
}

/* The packet on its way from a peer. The engine may redirect `target` between polls. */
struct reception {
    struct payload target; /* may be shorter than the body, whose remainder is dropped */
    int64_t length;
    int64_t position;
    int64_t layout_offset; /* where the body starts in a target that has a layout */
    bool is_bulk;          /* so much is coming that it would only push other data out of the caches */
    struct header header;

    /* The remainder is the engine's. */
    void *subject;
    struct request *staged_for; /* a receive on a GPU, for which `target` is this pinned buffer */
    struct gpu_buffer *staging;
};

struct peer {
    /* Bodies up to this length may go straight into the ring; -1 while they may not. */
    int64_t fast_path_limit;
    struct ring_writer ring;
    uint64_t packets_sent;
    int64_t ring_body_limit; /* what fast_path_limit is when nothing is in the way; -1 without a ring */

    struct process process;
    const struct transport *transport; /* toward the peer; chosen at the first send */
    void *link;                        /* that transport's own state */
    struct transmission transmission;
    struct reception reception;
    uint64_t packets_received;

    /* The remainder is the engine's. */
    struct polled_receive *polled_receive; /* usually NULL */
    struct list send_queue;
    struct list sends_in_flight; /* the requests whose last packet is in flight, oldest first */
    int packets_in_flight;
    uint64_t packets_completed; /* of those that have been in flight */
    struct link sending_link;
    bool is_listed;       /* in sending_peers, by that link */
    bool is_transmitting; /* `transmission` holds a packet of the queue's first request */
    bool is_paused;       /* it asked for envelopes only */
    bool was_told_to_pause;
    bool has_finalized; /* only a process of another job says so */
    int error;          /* why it cannot be reached any more, or MPI_SUCCESS */
    int death;          /* its number among the deaths that mpiexec has announced, from 1; or 0 */
    char *failure;      /* the explanation of `error` */
    uint64_t short_body[3];
    uint32_t latest_rts;  /* the token of the last long message to it */
    int64_t bytes_due;    /* of the long messages that it was asked to stream */
    int64_t bytes_in_run; /* the same since none were due, including those that have come */
};

enum send_result {
    SEND_BLOCKED,   /* the same packet is offered again after each poll; a sleeper is woken when there is room
                     */
    SEND_DONE,      /* the body's memory is free; allowed only while no earlier packet is in flight */
    SEND_IN_FLIGHT, /* `packet_sent` will say when it is */
};

struct transport {
    const char *name;
    int64_t eager_limit;   /* longer messages wait for their receive */
    int64_t segment_bytes; /* a streamed message goes in packets of this length; a multiple of SEGMENT_UNIT */
    int send_depth;        /* the most packets in flight to one peer; at least 1 */
    /* Its latency can be so low that polling the others in between would spoil it. */
    bool deserves_own_polls;

    int (*open)(void);

    /* Whether this transport is the way to the peer now. If so, it is ready for `send`, and may connect
     * later. */
    bool (*attach)(struct peer *peer);

    /* Sends as much of peer->transmission as it can. It calls nothing back: a failure is reported from a
     * later poll. */
    enum send_result (*send)(struct peer *peer);

    /* Optional. Sends a short packet, whose body may arrive at any alignment, while none is being offered, if
     * that takes no waiting. False if it did not. */
    bool (*send_at_once)(struct peer *peer, const struct header *header, const void *body, int64_t length);

    /* Delivers what has arrived, and reports what has been sent. True if anything happened. A network
     * transport is polled only while some descriptor is watched. */
    bool (*poll)(void);

    /* Optional. The process will poll once more and then sleep: returns for how many nanoseconds at most, or
     * FOREVER. Other threads may poll and send until `wake_up` says that the sleep is over or called off. */
    int64_t (*prepare_sleep)(void);
    void (*wake_up)(void);

    /* Optional. */
    const struct remote_access *remote_access;
};

/* The engine provides these. Transports call them from a poll or a watch alone. */
struct transport_callbacks {
    /* The peer of a process, made on first use. NULL if memory ran out. */
    struct peer *(*peer_of)(struct process process);

    /* A packet whose body is in memory as a whole, and aligned to 8 bytes. */
    void (*packet_arrived)(struct peer *peer, const struct header *header, const void *body, int64_t length);

    /* A packet that comes in pieces: packet_begin fills peer->reception; the transport then passes each piece
     * to packet_continue, or writes it into a contiguous target itself and calls packet_advance. */
    void (*packet_begin)(struct peer *peer, const struct header *header, int64_t length);
    void (*packet_continue)(struct peer *peer, const void *piece, int64_t bytes);
    void (*packet_advance)(struct peer *peer, int64_t bytes);

    /* The oldest packet in flight no longer needs its body. */
    void (*packet_sent)(struct peer *peer);

    /* Another transport may now be the way to the peer. No packet is partly sent. */
    void (*choose_again)(struct peer *peer);
};

extern INTERNAL const struct transport_callbacks transport_callbacks;

/* For a transport that has received a packet, which cannot be refused. */
static inline struct peer *peer_of_sender(struct process process)
{
    struct peer *peer = process.job->peers[process.rank];
    if (unlikely(!peer) && !(peer = transport_callbacks.peer_of(process)))
        error_fatal("out of memory for a new peer");
    return peer;
}
