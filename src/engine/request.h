/* Requests: the sends and receives that the engine drives, and the compound ones that other modules define.
 *
 * All requests live in one slab, which is also how the pending operations of a peer or of a communicator are
 * found. A program may have millions, so the struct is kept small.
 */
#pragma once

#include "engine/comm_state.h"

enum request_kind { REQUEST_SEND, REQUEST_RECEIVE, REQUEST_PACKET, REQUEST_COMPOUND };

enum request_state {
    REQUEST_COMPLETE,
    REQUEST_INACTIVE,  /* a persistent request between uses */
    REQUEST_ACTIVE,    /* a compound one under way */
    REQUEST_QUEUED,    /* in its peer's send queue, not yet known to the receiver */
    REQUEST_RTS_SENT,  /* a send whose envelope went ahead of its data */
    REQUEST_STREAMING, /* a send whose data is being sent, and that cannot be taken back */
    REQUEST_POSTED,    /* a receive in its queue */
    REQUEST_MATCHED,   /* a receive whose data is on its way */
};

enum request_flags {
    REQUEST_LANE_MASK = 3,
    REQUEST_SYNCHRONOUS = 4,
    REQUEST_CANCELLED = 8,
    REQUEST_ABANDONED = 16, /* nobody will wait for it: it is destroyed on completion */
    REQUEST_CANCELLING = 32,
    REQUEST_OWNS_PAYLOAD = 64,
};

/* What a kind of compound request does. Every function may be NULL. */
struct request_class {
    const char *noun; /* for messages, as in "a persistent send" */
    /* Makes the request persistent. It is already REQUEST_ACTIVE when this runs. */
    int (*start)(struct request *request);
    /* For a request that nobody calls request_complete on: whether its parts are done. Has no side effects.
     */
    bool (*is_done)(const struct request *request);
    /* Fills the status, which may be NULL and is otherwise already empty, and returns the operation's error.
     * It may run several times. Without it, the error is the one given to request_complete. */
    int (*report)(struct request *request, MPI_Status *status);
    int (*cancel)(struct request *request);
    /* Frees `subject`. With `is_done`, it may run while parts are pending, and abandons them. */
    int (*destroy)(struct request *request);
    /* Where errors are raised, if not on the request's communicator. */
    struct owner *(*owner)(const struct request *request);
    /* The request that does its work at present, if one does; for reports. */
    struct request *(*part)(const struct request *request);
    bool must_complete; /* MPI_Request_free is an error while it is active */
};

struct request {
    struct object object;
    uint8_t kind;
    uint8_t state;
    uint8_t flags;
    uint8_t error;
    struct comm *comm; /* retained; NULL for a compound request that has none */
    union {
        struct {
            /* A send's target and tag. A receive's pattern, and once matched, its message's source and tag.
             */
            struct match_entry entry;
            struct payload payload; /* once a receive is matched, `bytes` is what it gets */
            union {
                uint64_t order;                     /* of a posted receive, among all that were posted */
                struct registered_send *registered; /* of a send, until its receiver answers; may be NULL */
                struct {
                    uint32_t units_sent; /* of a streaming send, in SEGMENT_UNITs */
                    uint32_t token;      /* the request at the other end */
                };
                /* Of a send or a packet in flight: its peer's packets_completed when it has been sent. */
                uint64_t last_packet;
            };
        };
        /* A send is in no hash bucket, so `entry.chain` is free. */
        struct {
            struct link entry_link;
            struct gpu_send *gpu_send; /* only if the payload has a kind; see gpu_message.h */
        };
        /* A packet that waits in a send queue. */
        struct {
            struct link send_queue_link; /* the same as entry.link */
            struct header header;
            struct payload body; /* from malloc */
        };
        struct {
            const struct request_class *class;
            void *subject;
        };
    };
};

_Static_assert(offsetof(struct request, body) + sizeof(struct payload) <=
                   offsetof(struct request, last_packet),
               "a packet uses both");

_Static_assert(offsetof(struct request, gpu_send) == offsetof(struct request, entry.chain),
               "they share a place");

int request_prepare(void);

/* For a send whose payload has a kind. The first gives back its buffers, once its data has left. */
void gpu_send_release(struct request *send);
void gpu_send_free(struct request *send);

/* Of a send or receive. */
static inline enum lane request_lane(const struct request *request)
{
    return request->flags & REQUEST_LANE_MASK;
}

/* A send or receive, whose `entry` and `state` the caller sets. NULL if memory ran out. */
static inline struct request *request_take(enum request_kind kind, struct comm *comm, enum lane lane,
                                           const struct payload *payload)
{
    struct request *request = object_take(OBJECT_REQUEST, sizeof *request);
    if (unlikely(!request))
        return NULL;
    request->kind = kind;
    request->flags = lane;
    request->error = MPI_SUCCESS;
    request->comm = comm_retain(comm);
    request->payload = PAYLOAD_STORED(*payload);
    if (unlikely(payload->layout))
        datatype_retain(payload->layout);
    return request;
}

/* request_destroy, for a send or receive whose payload has no layout. */
static inline void request_give_back_contiguous(struct request *request)
{
    struct comm *comm = request->comm;
    object_give_back(OBJECT_REQUEST, request);
    comm_release(comm);
}

/* The same for any payload. */
static inline void request_give_back(struct request *request)
{
    if (unlikely(request->payload.layout)) {
        if (request->payload.kind && request->kind == REQUEST_SEND)
            gpu_send_free(request);
        datatype_release(request->payload.layout);
    }
    request_give_back_contiguous(request);
}

static inline bool request_is_persistent(const struct request *request)
{
    return request->kind == REQUEST_COMPOUND && request->class->start;
}

/* A compound request: REQUEST_INACTIVE if its class is persistent, else REQUEST_ACTIVE. */
int request_create(const struct request_class *class, struct comm *comm, void *subject,
                   struct request **request);

/* Frees a request at once. The engine must be done with it. Returns the error of the class's `destroy`. */
int request_destroy(struct request *request);

/* Gives up a request in any state: its operation goes on, and it is destroyed on completion. Accepts NULL. */
int request_abandon(struct request *request);

/* Ends the operation. An error was explained with fail(). The request may be gone afterwards. */
static inline void request_complete(struct request *request, int error)
{
    request->state = REQUEST_COMPLETE;
    if (unlikely(error))
        request->error = error;
    if (unlikely(request->flags & REQUEST_ABANDONED))
        request_destroy(request);
}

/* NULL stands for an operation that was complete from the start. A stalled receive (peer.h) counts as well.
 */
static inline bool request_is_complete(const struct request *request)
{
    if (!request || request->state == REQUEST_COMPLETE)
        return true;
    if (request->state == REQUEST_POSTED)
        return request->error;
    return request->state == REQUEST_ACTIVE && request->class->is_done && request->class->is_done(request);
}

/* Blocks until the request is complete. */
void request_wait(struct request *request);

/* Fills the status, if any, of a complete request, except for its MPI_ERROR, and returns the error. */
int request_report(struct request *request, MPI_Status *status);

/* request_wait, request_report and request_destroy in one. Accepts NULL. */
int request_finish(struct request *request, MPI_Status *status);

/* Stands for every operation that is complete when its call returns, and whose status says nothing. Give it
 * to the program in place of NULL; it is never destroyed. */
extern INTERNAL struct request *request_already_complete;

static inline void status_fill(MPI_Status *status, int source, int tag, int64_t bytes)
{
    if (!status)
        return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    abi_status_set_bytes(status, bytes);
    abi_status_set_cancelled(status, false);
}

static inline void status_fill_empty(MPI_Status *status)
{
    status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
}

/* The usual end of a complete receive, without a call. */
static inline bool request_is_plain_receive(const struct request *request)
{
    return request->kind == REQUEST_RECEIVE && !request->error && request->flags <= REQUEST_LANE_MASK;
}

static inline void request_finish_plain_receive(struct request *request, MPI_Status *status)
{
    status_fill(status, request->entry.source, request->entry.tag, request->payload.bytes);
    request_give_back(request);
}
