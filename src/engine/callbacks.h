/* The one way in which the engine calls the layers above it. Everything here runs under the library's lock.
 */
#pragma once

#include "base/list.h"
#include "wire/packet_header.h"

struct comm;
struct message;
struct peer;
struct request;
struct wait;

/* Runs inside a poll. It may send packets and start sends and receives in LANE_INTERNAL, but must not wait or
 * run a user's callback. The body is contiguous, aligned to 8 bytes, and gone after the call. */
typedef void packet_handler(struct peer *peer, const struct header *header, const void *body, int64_t length);

/* Set with --check. It may give a receive a layout, which keeps that off the fast paths. */
struct match_observer {
    void (*prepare)(struct request *receive);
    /* A message has come before its receive. */
    void (*keep)(const struct peer *peer, const struct header *header, const struct message *message);
    /* Before any data moves. `message` is NULL if the receive came first. */
    void (*match)(struct request *receive, const struct message *message);
    /* The sender has cancelled it. */
    void (*discard)(const struct message *message);
};

/* Set by the deadlock detector. */
struct wait_observer {
    /* Before each sleep. `all` has the waits of all threads, or is empty if threads take no lock. It may poll
     * and send. Returns for how many nanoseconds the sleep may last. */
    int64_t (*before_sleep)(struct wait *sleeper, const struct list *all);
    /* After each wait whose `seen_since` is set. */
    void (*after_wait)(void);
};

/* Set while a job is profiled or checked, in which every call takes the lock. */
struct wait_recorder {
    /* As the observer's. */
    int64_t (*before_sleep)(const struct wait *wait);
    void (*after_wait)(const struct wait *wait);
};

/* Each is NULL until a layer needs it. */
struct engine_callbacks {
    packet_handler *packet_handlers[PACKET_KINDS];

    const struct match_observer *matching;
    const struct wait_observer *long_waits;
    const struct wait_recorder *all_waits;

    /* A program's message has come before its receive. */
    void (*unexpected_message)(const struct header *header, int64_t bytes);

    /* A peer has failed. The first is called only for those of other jobs. Both may send packets. */
    void (*other_job_peer_lost)(const struct peer *peer);
    void (*peer_lost)(void);

    /* Closes lanes at all members of the communicator. */
    void (*close_lanes_everywhere)(struct comm *comm, int lanes);
};

extern INTERNAL struct engine_callbacks engine_callbacks;
