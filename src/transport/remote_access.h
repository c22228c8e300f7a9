/* Access to a peer's memory that needs no packet, for the transports that have it. */
#pragma once

#include "os/compiler.h"

struct peer;

/* Memory that peers may access. Whoever has the key may, until it is deregistered. */
struct registration {
    const void *key;
    int64_t key_length;
};

enum access_result { ACCESS_DONE, ACCESS_FAILED, ACCESS_IN_FLIGHT };

/* One get, put, atomic or flush. While it is in flight it must stay in place, with its key and its buffer. */
struct remote_operation {
    void *local; /* the buffer; for an atomic, the uint64_t that gets the earlier value */
    uint64_t remote;
    int64_t bytes;
    const void *key; /* NULL if the transport registers no memory */

    /* Runs inside a poll when an operation that was in flight has ended, as all do once their peer is lost.
     */
    void (*complete)(struct remote_operation *operation, bool has_failed);
};

/* On an aligned uint64_t. */
struct remote_atomic {
    enum { ATOMIC_ADD, ATOMIC_SWAP, ATOMIC_COMPARE_SWAP } kind;
    uint64_t operand;
    uint64_t expected;
};

typedef enum access_result remote_call(struct peer *peer, struct remote_operation *operation);

struct remote_access {
    /* Whether the calls below work on this peer. */
    bool (*reaches)(struct peer *peer);

    /* Optional. Whether a long message comes sooner by a get than streamed. In an exchange, one is going the
     * other way too. */
    bool (*get_pays)(struct peer *peer, int64_t bytes, bool is_exchange);

    /* Optional, both. Without them any address may be accessed, and no operation stays in flight. NULL if the
     * memory cannot be registered. */
    struct registration *(*register_memory)(void *address, int64_t bytes, bool is_writable);
    void (*deregister)(struct registration *registration);
    int64_t least_to_register; /* a shorter message is not worth it */

    /* A put that has ended has only let go of its buffer. */
    remote_call *get;
    remote_call *put;

    /* Optional. Ends once all earlier puts have reached the peer's memory. Without it, each has as it ends.
     */
    remote_call *flush;

    /* Optional. It always fails on a path that has no atomics, as a new UCX does between hosts. */
    enum access_result (*atomic)(struct peer *peer, struct remote_operation *operation,
                                 struct remote_atomic atomic);
};
