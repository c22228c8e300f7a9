/* Access to a peer's memory that needs no packet, for the transports that have it. */
#pragma once

#include "datatype/datatype.h"

struct peer;
struct remote_key;

/* Memory that peers may access. Whoever has the key may, until it is deregistered. */
struct registration {
    const void *key;
    int64_t key_length;
};

enum reach { REACH_NOW, REACH_PERHAPS_LATER, REACH_NEVER };

enum access_result { ACCESS_DONE, ACCESS_FAILED, ACCESS_IN_FLIGHT };

/* One get, put, atomic or flush. While it is in flight it must stay in place, with its key and its buffer. */
struct remote_operation {
    void *local; /* the buffer; for an atomic, the uint64_t that gets the earlier value */
    uint64_t remote;
    int64_t bytes;          /* zero for a flush */
    struct remote_key *key; /* NULL if the transport registers no memory */

    /* Runs inside a poll when an operation that was in flight has ended, as all do once their peer is lost.
     */
    void (*complete)(struct remote_operation *operation, bool has_failed);

    const struct memory_kind *kind; /* of the buffer */
};

/* On an aligned uint64_t. InfiniBand has no others. */
struct remote_atomic {
    enum { ATOMIC_ADD, ATOMIC_COMPARE_SWAP } kind;
    uint64_t operand;
    uint64_t expected;
};

typedef enum access_result remote_call(struct peer *peer, struct remote_operation *operation);

struct remote_access {
    /* Whether the calls below work on this peer. It starts to connect if need be, which takes the peer's
     * polls too; a path that loses everything stays at "perhaps". */
    enum reach (*reach)(struct peer *peer);

    /* Optional. Whether a long message comes sooner by a get than streamed. In an exchange, one is going the
     * other way too. */
    bool (*get_pays)(struct peer *peer, int64_t bytes, bool is_exchange);

    /* Optional, all four. Without them any address may be accessed, and no operation stays in flight. The
     * memory is one run. NULL if it cannot be registered, or the key cannot be used. */
    struct registration *(*register_memory)(const struct payload *memory, bool is_writable);
    void (*deregister)(struct registration *registration);
    struct remote_key *(*open_key)(struct peer *peer, const void *key, int64_t length);
    void (*close_key)(struct remote_key *key);

    int64_t least_to_register; /* a shorter message is not worth it */
    bool is_offloaded;         /* a card serves them, so the peer need not poll */
    bool offloads_atomics;     /* those too, where `has_atomics` holds */
    bool takes_gpu_memory;     /* at either end; managed memory still fails */

    /* They are not ordered with each other or with packets. A put that has ended has only let go of its
     * buffer. Both fail if the buffer cannot be registered, which leaves the peer within reach. */
    remote_call *get;
    remote_call *put;

    /* Optional. Ends after all earlier operations, and once their puts have reached the peer's memory.
     * Without it, each has as it ends. */
    remote_call *flush;

    /* Optional, both. They are atomic with each other, whichever process makes them, but not with a CPU's. */
    bool (*has_atomics)(struct peer *peer);
    enum access_result (*atomic)(struct peer *peer, struct remote_operation *operation,
                                 struct remote_atomic atomic);
};
