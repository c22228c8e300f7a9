/* The one reliable datagram endpoint of this process, and what the module's files share.
 *
 * A message is its label, its data, and one byte with the label's length. It is injected, or copied to a
 * registered buffer (buffers.c, send.c), and arrives in another (receive.c). Every other operation that is
 * under way is a request of its peer's handle (requests.c).
 */
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <sys/uio.h>

#include "base/list.h"
#include "transport/ofi/module/discovery.h"

enum {
    INJECT_LIMIT = 2 * KIB,
    MESSAGE_OVERHEAD = FABRIC_LABEL_LIMIT + 1,
    PREFIX_LIMIT = 192,      /* of what a provider with FI_MSG_PREFIX wants before a message */
    LONGEST_COPY = 64 * KIB, /* of the data in one buffer */
};

extern INTERNAL struct ofi_endpoint {
    struct fid_ep *ep; /* NULL once it has been given up */
    struct fid_cq *cq;
    struct fid_eq *eq; /* NULL except on EFA */
    struct fid_av *av;
    struct fid_domain *domain;
    struct fid_fabric *fabric;
    const struct fi_info *info;
    const struct traits *traits;
    const struct fabric_user *user;
    int descriptor;

    size_t inject_limit; /* with the overhead; zero if nothing is injected */
    size_t message_limit;
    size_t access_limit;
    size_t prefix;
    size_t address_length;
    int queue_limit; /* of all posted requests */
    int peer_limit;  /* of those to one peer, so that one which takes nothing leaves room for the others */
    uint64_t put_completion; /* the flag for one that says that the data is in place */
} ofi;

struct fabric_handle {
    fi_addr_t address;
    size_t inject_limit; /* zero while a message would overtake others, or cannot be sent */
    bool has_unconfirmed_messages;

    void *peer;          /* NULL once it is disconnected */
    const char *failure; /* nothing more is posted */

    struct list requests; /* all that have not ended, oldest first */
    struct list queue;    /* those of them that wait to be posted */
    int posted;
    int posted_directly;

    struct link waiting; /* among the handles with a queue, or a failure to tell */
    bool is_waiting;
    int64_t refused_since; /* zero unless the provider has refused the queue's first */
    int64_t retry_at;

    struct link link; /* among all handles */
    char name[];
};

struct buffer {
    char *bytes;
    void *descriptor;
    struct buffer *next;
    int size_class;
};

/* The provider's context for an operation, which it may use until the completion. */
struct context {
    struct fi_context2 space;
    bool is_receive;
};

struct request {
    struct context context;
    struct link link;
    struct link queued;
    struct fabric_handle *handle;

    /* Returns libfabric's result. NULL for a flush, which ends when it is the oldest. */
    ssize_t (*post)(struct request *request);

    /* Optional. Runs at a successful completion. True if there is more to post. */
    bool (*complete)(struct request *request);

    bool is_held;     /* by a fabric_operation */
    bool is_released; /* the operation is done, though the request may not have ended */
    bool has_ended;
    bool is_direct;
    const char *failure;

    struct buffer *buffer;
    char *spilled; /* a message that waits, from malloc */
    struct iovec piece;
    void *descriptor;
    uint64_t flags;

    struct fabric_access access; /* what is left of it */
    struct fi_rma_iov remote;
    uint64_t key;
};

/* Functions without a comment here are as in struct fabric_provider. */

/* memory.c */

/* Libfabric's result. */
int register_region(const struct fabric_memory *memory, uint64_t access, struct fid_mr **region);

bool register_memory(struct fabric_memory *memory);
void deregister(struct fabric_memory *memory);
struct remote_key *open_key(struct fabric_handle *handle, const void *bytes, size_t length);
void close_key(struct remote_key *key);

struct remote_key {
    uint64_t key;
    uint64_t base; /* the peer's address that the provider calls zero */
};

/* buffers.c */

/* Makes sure that there is always a buffer, at least after others are given back. Libfabric's result. */
int buffers_open(void);
void buffers_close(void);

/* Registered memory that lasts until buffers_close, or NULL. */
char *buffers_allocate(size_t bytes, void **descriptor, int *error);

/* NULL if there is none for now. */
struct buffer *buffer_take(size_t bytes);
void buffer_give_back(struct buffer *buffer);

/* handles.c */

extern INTERNAL struct list waiting_handles;

const char *connect_to(const void *address, size_t length, bool is_on_this_host, void *peer,
                       struct fabric_handle **result);
void disconnect(struct fabric_handle *handle);
void handle_fail(struct fabric_handle *handle, const char *reason);
void handles_fail_all(const char *reason);
void handles_confirm_all(void);
void handle_set_waiting(struct fabric_handle *handle, bool is_waiting);

/* Frees it if it is disconnected and the provider has nothing of it. */
void handle_collect(struct fabric_handle *handle);

/* requests.c */

/* NULL if memory ran out. */
struct request *request_make(struct fabric_handle *handle, ssize_t (*post)(struct request *request));

/* Whether a request that starts now is offered to the provider at once. */
bool may_post(const struct fabric_handle *handle);

/* Posts it, or else queues it. */
struct fabric_operation request_start(struct request *request);

/* For a completion. `failure` is NULL for a success. */
void request_complete(struct request *request, const char *failure);

/* True if any was posted. */
bool requests_post_queued(struct fabric_handle *handle);

/* Fails those that are queued, or with `even_posted` all. */
void requests_fail(struct fabric_handle *handle, bool even_posted);

bool is_done(struct fabric_operation *operation);
void abandon(struct fabric_operation *operation);

/* send.c */

struct fabric_operation send_message(struct fabric_handle *handle, const void *label, size_t label_length,
                                     const void *data, size_t length);
bool send_at_once(struct fabric_handle *handle, const void *label, size_t label_length, const void *data,
                  size_t length);
const char *send_copy(struct fabric_handle *handle, const void *label, size_t label_length, const void *data,
                      size_t length);

/* Starts a request that ends once all earlier messages have left this host for good. */
void confirm_messages(struct fabric_handle *handle);

/* access.c */

struct fabric_operation start_access(struct fabric_handle *handle, const struct fabric_access *access);

/* receive.c */

/* Libfabric's result. */
int receives_open(void);

/* Takes a completion. The message is delivered, or with `is_deferred` kept for later. */
void receive_complete(struct context *context, size_t length, bool is_deferred);

/* Gives the provider the buffers that have been used. Libfabric's result. */
int receives_post(void);

bool receives_are_kept(void);
void receives_deliver_kept(void);

/* progress.c */

/* True if there were any. With `is_deferred`, nothing is called back. */
bool take_completions(bool is_deferred);

bool progress(void);
int64_t prepare_sleep(void);
