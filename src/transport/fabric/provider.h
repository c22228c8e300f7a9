/* What a fabric's library does for Dunlin: unordered, reliable messages, and access to registered memory.
 *
 * A provider is a shared object of its own that links to UCX or libfabric. It is the same for every ABI, and
 * uses nothing of Dunlin's but this header. All calls are made under the library's lock, and none blocks or
 * fails for want of room. A failure is a sentence that lasts until the next call, or NULL.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FABRIC_LABEL_LIMIT = 32, FABRIC_COPY_LIMIT = 6 << 10, NO_GPU = -1 };

/* The provider's own. */
struct fabric_handle; /* one peer, which may be this process */
struct remote_key;    /* a peer's registered memory */

/* All zeros is an operation that has succeeded. */
struct fabric_operation {
    void *request;       /* while it is under way */
    const char *failure; /* lasts for good */
};

/* Memory that the card may access. */
struct fabric_memory {
    void *address;
    size_t length;
    bool is_writable; /* by a peer's put or atomic, and by this process's get */
    int gpu;          /* CUDA's number of the device that it lies on, or NO_GPU */

    /* Filled by register_memory. The key lets a peer access any part, by its address in this process. */
    void *handle;
    void *key;
    size_t key_length;
};

enum fabric_access_kind { FABRIC_GET, FABRIC_PUT, FABRIC_FETCH_ADD, FABRIC_COMPARE_SWAP, FABRIC_FLUSH };

/* A flush needs only its kind. It ends once all earlier puts are in the peer's memory, and all earlier
 * messages will arrive even if this process exits. */
struct fabric_access {
    enum fabric_access_kind kind;
    void *local; /* for an atomic, the uint64_t that gets the earlier value */
    const struct fabric_memory
        *local_memory; /* NULL if it is the host's and shorter than least_to_register */
    uint64_t remote;
    size_t length;
    struct remote_key *key;
    uint64_t operand;
    uint64_t expected;
};

/* What a provider is told when it starts. */
struct fabric_user {
    int job_size;
    int local_rank;
    int local_size;
    bool is_named;         /* in DUNLIN_TRANSPORTS, so it may use any device, and not only RDMA cards */
    bool tolerates_faults; /* the job goes on after a death */

    /* Both run inside `progress`, and must not call the provider. The label and the data are gone after the
     * call, and may lie at any address. */
    void (*arrived)(const void *label, size_t label_length, const void *data, size_t length);
    void (*failed)(void *peer, const char *reason);
};

/* What it says in return. */
struct fabric_port {
    const struct fabric_provider *provider;
    const char *network; /* two processes can talk only if they have the same text here */
    const char *devices; /* for people, as in "mlx5_0:1" */
    const void *address;
    size_t address_length;
    int descriptor; /* becomes readable after prepare_sleep when there is something to do; or -1 */

    size_t eager_limit;
    size_t segment_bytes; /* as in struct transport */
    /* Zero, or the longest data of a message, at least FABRIC_COPY_LIMIT. With a limit, `send` copies the
     * data, unless the next field is set. */
    size_t message_limit;
    bool reads_data_later;
    size_t least_to_register; /* for less, copying is faster */
    bool is_offloaded;        /* a card does gets and puts, without the peer's CPU */
    bool offloads_atomics;    /* it does atomics too, with the peers that have them */
    bool takes_gpu_memory;
    bool prefers_streaming; /* of long messages to gets, unless a core on this host has both ends to copy */
};

struct fabric_provider {
    /* `peer` is for `failed`, which is not called after `disconnect`. That lets go of all buffers, and leaves
     * the operations to be abandoned. */
    const char *(*connect)(const void *address, size_t length, bool is_on_this_host, void *peer,
                           struct fabric_handle **handle);
    void (*disconnect)(struct fabric_handle *handle);

    /* A label has 1 to FABRIC_LABEL_LIMIT bytes. It and the data must last until the send is done. */
    struct fabric_operation (*send)(struct fabric_handle *handle, const void *label, size_t label_length,
                                    const void *data, size_t length);

    /* False if it would not have been done on return; nothing is sent then. */
    bool (*send_at_once)(struct fabric_handle *handle, const void *label, size_t label_length,
                         const void *data, size_t length);

    /* Sends a copy of up to FABRIC_COPY_LIMIT bytes. If it cannot be delivered, `failed` may say so. */
    const char *(*send_copy)(struct fabric_handle *handle, const void *label, size_t label_length,
                             const void *data, size_t length);

    /* False if the memory cannot be registered. The struct stays in place until it is deregistered. */
    bool (*register_memory)(struct fabric_memory *memory);
    void (*deregister)(struct fabric_memory *memory);

    /* NULL on failure. A key may be closed after its handle. */
    struct remote_key *(*open_key)(struct fabric_handle *handle, const void *key, size_t length);
    void (*close_key)(struct remote_key *key);

    /* Whether it has the two atomics on an aligned uint64_t. They are atomic with those of all processes that
     * use the provider, the memory's owner included, but not with any CPU's. */
    bool (*has_atomics)(struct fabric_handle *handle);

    /* Accesses are not ordered with each other or with messages. The struct of an atomic lasts until that is
     * done; the others only for the call. A put that is done has only let go of its buffer. */
    struct fabric_operation (*start_access)(struct fabric_handle *handle, const struct fabric_access *access);

    bool (*is_done)(struct fabric_operation *operation);
    void (*abandon)(struct fabric_operation *operation);

    /* True if anything happened. */
    bool (*progress)(void);

    /* For how many nanoseconds the process may sleep on the descriptor: 0 if there is work left, and -1 for
     * no limit. */
    int64_t (*prepare_sleep)(void);
};
