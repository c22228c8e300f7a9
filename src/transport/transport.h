/* What the engine asks of a transport, and what a transport calls in return.
 *
 * A transport carries packets from one process to another, whole and in order. A packet is a fixed header,
 * which the transport does not read, and a body of any length. Each direction of a pair uses one transport,
 * and has one packet under way at a time.
 *
 * A transport never blocks, and always takes in what arrives: refusing to read would deadlock legal programs.
 * Before the process sleeps, anything that it waits for must be able to wake it: a watched descriptor
 * (node/watch.h), or the doorbell of shared memory.
 */
#pragma once

#include "boot/job.h"
#include "datatype/datatype.h"
#include "transport/shm/ring.h"
#include "wire/packet_header.h"

/* The packet on its way to a peer. */
struct transmission {
    struct header header;
    struct payload body;
    int64_t progress; /* starts at zero, and is the transport's to use */
};

/* The packet on its way from a peer. The engine may redirect `target` between polls. */
struct reception {
    struct payload target; /* may be shorter than the body, whose remainder is dropped */
    int64_t length;
    int64_t position;
    int64_t layout_offset; /* where the body starts in a target that has a layout */
    bool is_bulk;          /* so much is coming that it would only push other data out of the caches */
    struct header header;
    void *subject; /* the engine's */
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
    struct list send_queue;
    struct link sending_link;
    bool is_transmitting;
    bool is_paused; /* it asked for envelopes only */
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

struct transport {
    const char *name;
    int64_t eager_limit; /* longer messages wait for their receive */
    /* Its latency can be so low that polling the others in between would spoil it. */
    bool deserves_own_polls;

    int (*open)(void);

    /* Whether this transport is the way to the peer. If so, it is ready for `send`, and may connect later. */
    bool (*attach)(struct peer *peer);

    /* Sends as much of peer->transmission as it can. True once the body's memory is no longer needed; until
     * then it is called again after each poll, and must wake a sleeper when there is room. It calls nothing
     * back: a failure is reported from the next poll. */
    bool (*send)(struct peer *peer);

    /* Optional. Sends a short packet, whose body may arrive at any alignment, while none is under way, if
     * that takes no waiting. False if it did not. */
    bool (*send_at_once)(struct peer *peer, const struct header *header, const void *body, int64_t length);

    /* Delivers what has arrived. True if anything happened. A network transport is polled only while some
     * descriptor is watched. */
    bool (*poll)(void);

    /* Optional. A packet of HEADER_KIND_OF_TRANSPORTS has come. */
    void (*hear)(struct peer *peer, const struct header *header, const void *body);

    /* Optional. Whether everything that was sent will arrive even if this process exits now. With
     * `is_last` the library is stopping, and a yes also means that peers will not take the exit for a
     * failure. A packet that is sent later undoes either. */
    bool (*is_flushed)(bool is_last);

    /* Optional. Whether the peer has stopped using MPI, and all that it sent has been delivered. After a no,
     * this process is woken when that changes. */
    bool (*has_left)(const struct peer *peer);

    /* Optional. The peer is about to be freed; any transport may have been receiving from it. */
    void (*forget)(struct peer *peer);

    /* Optional. The peer has died: delivers what it had sent, and nothing after that. */
    void (*drop_dead)(struct peer *peer);

    /* Optional. The process will poll once more and then sleep: returns for how many nanoseconds at most, or
     * FOREVER. Other threads may poll and send until `wake_up` says that the sleep is over or called off. */
    int64_t (*prepare_sleep)(void);
    void (*wake_up)(void);
};

/* Opens the transports that the job needs. They stay open until the process ends. */
int transports_open(void);
bool transports_poll(void);
void transports_hear(struct peer *peer, const struct header *header, const void *body);
bool transports_are_flushed(bool is_last);
bool transports_has_left(const struct peer *peer);
void transports_forget(struct peer *peer);
void transports_drop_dead(struct peer *peer);

/* The three steps of a sleep, of which the second needs no lock. */
int64_t transports_prepare_sleep(void);
void transports_sleep(int64_t timeout);
void transports_wake_up(void);

/* Sets peer->transport. */
int transports_choose(struct peer *peer);

/* The engine provides the functions below. Transports call them from a poll or a watch alone. */

/* The peer of a process, made on first use. NULL if memory ran out. */
struct peer *peer_of(struct process process);

/* A packet whose body is in memory as a whole. */
void packet_arrived(struct peer *peer, const struct header *header, const void *body, int64_t length);

/* A packet that comes in pieces: packet_begin fills peer->reception; the transport then passes each piece to
 * packet_continue, or writes it into a contiguous target itself and calls packet_advance. */
void packet_begin(struct peer *peer, const struct header *header, int64_t length);
void packet_continue(struct peer *peer, const void *piece, int64_t bytes);
void packet_advance(struct peer *peer, int64_t bytes);

/* The peer is lost: everything that involves it fails with `error`, now and later. Explain it with fail(). */
void peer_fail(struct peer *peer, int error);

/* Frees a peer that has nothing pending, and releases its job. It may be made again later. */
void peer_destroy(struct peer *peer);
