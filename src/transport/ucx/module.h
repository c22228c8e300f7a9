/* The module that calls UCX, as the library sees it. It is a shared object of its own, the same for every
 * ABI, and uses nothing of the library's. All calls are made under the library's lock, and none blocks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UCX_DEVICE_NAME_LIMIT = 80, UCX_PROBES = 2 };

/* Fills a packet of the largest size that RDMA has, which a network with too small an MTU drops. */
enum { UCX_LONGEST_PROBE = 5 * 1024 };

struct ucx_handle;

/* All zeros is an operation that is done. */
struct ucx_operation {
    void *request;
    const char *failure;
};

/* Runs inside `progress`. The label and the data are gone after the call. */
typedef void ucx_arrival(const void *label, size_t label_length, const void *data, size_t length);

/* Memory that peers may access. */
struct ucx_memory {
    void *address;
    size_t length;
    bool is_writable;

    /* Filled by `expose`. */
    void *handle;
    void *key;
    size_t key_length;
};

enum ucx_access_kind { UCX_GET, UCX_PUT, UCX_FETCH_ADD, UCX_SWAP, UCX_COMPARE_SWAP, UCX_FLUSH };

/* An operation on a peer's memory. A flush needs only its kind; all others must last until they are done. */
struct ucx_access {
    enum ucx_access_kind kind;
    void *local;
    uint64_t remote;
    size_t length;
    const void *packed_key;
    uint64_t operand;
    uint64_t expected;
    void *key; /* the module's */
};

/* Gets the value of UCX_NET_DEVICES, from the environment or UCX's files, and may replace it with a list of
 * its own. Returns NULL, or a sentence that says why UCX is not to start. */
typedef const char *ucx_device_filter(const char **devices);

struct ucx_worker {
    int descriptor; /* becomes readable after `arm`, when there is something to do */
    const void *address;
    size_t address_length;
};

struct ucx_module {
    /* NULL, or a sentence that says why UCX cannot be used. */
    const char *(*open)(ucx_device_filter *filter, ucx_arrival *arrival, struct ucx_worker *worker);

    /* Whether UCX has a transport on the network device. */
    bool (*uses_device)(const char *name);

    /* Both leave operations that are under way to fail or finish unseen. */
    const char *(*connect)(const void *address, bool is_on_this_host, struct ucx_handle **endpoint);
    void (*disconnect)(struct ucx_handle *endpoint, bool is_on_this_host);

    /* The label and the data must last until it is done. */
    struct ucx_operation (*send)(struct ucx_handle *endpoint, const void *label, size_t label_length,
                                 const void *data, size_t length);
    /* False if it would not have been done on return; nothing is sent then. */
    bool (*send_at_once)(struct ucx_handle *endpoint, const void *label, size_t label_length,
                         const void *data, size_t length);

    /* For an endpoint that may lead nowhere: sends `length` bytes of padding, and tells no outcome. An
     * endpoint takes UCX_PROBES of these. `confirm` says that one of them has arrived. */
    void (*probe)(struct ucx_handle *endpoint, uint64_t label, size_t length);
    void (*confirm)(struct ucx_handle *endpoint);

    /* False if the memory cannot be registered. */
    bool (*expose)(struct ucx_memory *memory);
    void (*withdraw)(struct ucx_memory *memory);

    /* The second follows once the operation is done or abandoned. */
    struct ucx_operation (*start_access)(struct ucx_handle *endpoint, struct ucx_access *access);
    void (*end_access)(struct ucx_access *access);

    bool (*is_done)(struct ucx_operation *operation);
    void (*abandon)(struct ucx_operation *operation);

    bool (*progress)(void);

    /* False if there is work left, so that sleeping now could miss it. */
    bool (*arm)(void);
};

#define UCX_MODULE_FILE "libdunlin-ucx.so"
#define UCX_MODULE_SYMBOL "dunlin_ucx_module"
