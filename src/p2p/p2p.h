/* Point-to-point calls. The fast paths are inline, so that a short message goes from its binding straight
 * into the ring. Every rank may be MPI_PROC_NULL. */
#pragma once

#include "engine/receive_fast_path.h"
#include "p2p/buffered.h"
#include "p2p/handle_cache.h"

/* A ready send is a standard one. */
enum send_mode { SEND_STANDARD, SEND_SYNCHRONOUS, SEND_BUFFERED };

/* As send_start and receive_start. */
int p2p_start_send(enum send_mode mode, const struct envelope *envelope, const struct payload *payload,
                   struct request **request);
int p2p_start_receive(const struct envelope *envelope, const struct payload *payload,
                      struct request **request);

/* Both are set in a checked job, and NULL otherwise. */
struct p2p_callbacks {
    int (*start_send)(enum send_mode mode, const struct envelope *envelope, const struct payload *payload,
                      struct request **request);
    /* For a payload that will be used after the call that was given its datatype. */
    void (*keep_type)(struct payload *payload);
};

extern INTERNAL struct p2p_callbacks p2p_callbacks;

/* Starts a send without the callback, which uses this itself. The rank is not MPI_PROC_NULL. */
static inline int p2p_start_unchecked_send(enum send_mode mode, const struct envelope *envelope,
                                           const struct payload *payload, struct request **request)
{
    if (mode == SEND_STANDARD)
        return send_start(envelope, payload, request);
    return mode == SEND_BUFFERED ? bsend(envelope, payload)
                                 : send_start_synchronous(envelope, payload, request);
}

/* Without `request`, it waits. */
int p2p_send_slowly(enum send_mode mode, struct comm *comm, int dest, int tag, const struct payload *payload,
                    struct request **request);

static ALWAYS_INLINE int p2p_isend(enum send_mode mode, const struct buffer *buffer, int dest, int tag,
                                   struct comm *comm, struct request **request)
{
    struct payload payload = payload_of(buffer);
    if (mode == SEND_STANDARD && payload.bytes > 0 && payload.bytes <= COPY_INLINE_LIMIT)
        handle_cache_add(comm, buffer->datatype);
    if (likely(mode == SEND_STANDARD && dest != MPI_PROC_NULL &&
               send_fast_path(&(struct envelope){comm, LANE_USER, dest, tag}, &payload))) {
        if (request)
            *request = request_already_complete;
        return MPI_SUCCESS;
    }
    return p2p_send_slowly(mode, comm, dest, tag, &PAYLOAD_STORED(payload), request);
}

static ALWAYS_INLINE int p2p_send(enum send_mode mode, const struct buffer *buffer, int dest, int tag,
                                  struct comm *comm)
{
    return p2p_isend(mode, buffer, dest, tag, comm, NULL);
}

static inline int p2p_ireceive(const struct buffer *buffer, int source, int tag, struct comm *comm,
                               struct request **request)
{
    struct envelope envelope = {comm, LANE_USER, source, tag};
    struct payload payload = payload_of(buffer);
    handle_cache_add(comm, buffer->datatype);
    return likely(source != MPI_PROC_NULL) ? receive_start(&envelope, &payload, request)
                                           : p2p_start_receive(&envelope, &payload, request);
}

int p2p_receive_slowly(struct comm *comm, int source, int tag, MPI_Status *status,
                       const struct payload *payload);

static ALWAYS_INLINE int p2p_receive(const struct buffer *buffer, int source, int tag, struct comm *comm,
                                     MPI_Status *status)
{
    struct payload payload = payload_of(buffer);
    int actual_tag;
    int64_t bytes = 0;
    if (source < 0 || !receive_fast_path(&(struct envelope){comm, LANE_USER, source, tag}, &payload,
                                         FAST_PATH_SPINS, &actual_tag, &bytes))
        return p2p_receive_slowly(comm, source, tag, status, &PAYLOAD_STORED(payload));
    status_fill(status, source, actual_tag, bytes);
    return MPI_SUCCESS;
}

int p2p_send_init(enum send_mode mode, const struct buffer *buffer, int dest, int tag, struct comm *comm,
                  struct request **request);
int p2p_receive_init(const struct buffer *buffer, int source, int tag, struct comm *comm,
                     struct request **request);

/* Without `outgoing`, what `incoming` holds now is sent. */
int p2p_exchange(const struct buffer *outgoing, int dest, int send_tag, const struct buffer *incoming,
                 int source, int receive_tag, struct comm *comm, MPI_Status *status);
int p2p_iexchange(const struct buffer *outgoing, int dest, int send_tag, const struct buffer *incoming,
                  int source, int receive_tag, struct comm *comm, struct request **request);

/* Without `flag`, it waits. With `claimed`, it takes the message out of matching. */
int p2p_probe(int source, int tag, struct comm *comm, int *flag, struct message **claimed,
              MPI_Status *status);
int p2p_receive_message(const struct buffer *buffer, struct message **message, MPI_Status *status);
int p2p_ireceive_message(const struct buffer *buffer, struct message **message, struct request **request);
