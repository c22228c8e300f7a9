/* The fast paths of MPI_Send, MPI_Isend and MPI_Irecv: from the raw arguments into the ring or the queue of
 * posted receives, with no call unless the peer has no ring. The bindings try these first. They return false
 * for anything unusual, errors included, and the fully checked path then runs. */
#pragma once

#include "engine/peer.h"
#include "p2p/p2p.h"

/* The caller has bounded the count, so that the bytes cannot overflow. NULL if anything is unusual. */
static ALWAYS_INLINE struct comm *check_from_cache(const void *address, int64_t count,
                                                   MPI_Datatype datatype_handle, int rank, int tag,
                                                   MPI_Comm comm_handle, struct payload *payload)
{
    if (unlikely(tag < 0 || !address || address == MPI_IN_PLACE || cuda_may_be_loaded()))
        return NULL;
    const struct cached_type *type = &handle_cache.types[handle_cache_slot((uintptr_t)datatype_handle)];
    const struct cached_comm *entry = &handle_cache.comms[handle_cache_slot((uintptr_t)comm_handle)];
    if (unlikely(type->handle != (uintptr_t)datatype_handle || entry->handle != (uintptr_t)comm_handle))
        return NULL;
    *payload = payload_of_bytes(address, count * type->size);
    struct comm *comm = entry->comm;
    bool is_live = comm->owner.object.id & OBJECT_LIVE;
    return likely(is_live && (unsigned)rank < (unsigned)comm->target_count) ? comm : NULL;
}

static ALWAYS_INLINE MPI_Request handle_of_new(const struct request *request)
{
    return (MPI_Request)(abi_first_handle(OBJECT_REQUEST) + object_index(request));
}

static ALWAYS_INLINE bool fast_path_send(const void *address, int64_t count, MPI_Datatype datatype, int dest,
                                         int tag, MPI_Comm handle)
{
    struct payload payload;
    if (unlikely((uint64_t)count > COPY_INLINE_LIMIT))
        return false;
    struct comm *comm = check_from_cache(address, count, datatype, dest, tag, handle, &payload);
    return likely(comm && (uint64_t)payload.bytes <= COPY_INLINE_LIMIT) &&
           (likely(send_fast_path(&(struct envelope){comm, LANE_USER, dest, tag}, &payload)) ||
            send_at_once(comm, LANE_USER, dest, tag, address, payload.bytes));
}

static ALWAYS_INLINE bool fast_path_isend(const void *address, int64_t count, MPI_Datatype datatype, int dest,
                                          int tag, MPI_Comm handle, MPI_Request *result)
{
    if (unlikely(!result || !fast_path_send(address, count, datatype, dest, tag, handle)))
        return false;
    *result = handle_of_new(request_already_complete);
    return true;
}

static ALWAYS_INLINE bool fast_path_irecv(void *address, int64_t count, MPI_Datatype datatype, int source,
                                          int tag, MPI_Comm handle, MPI_Request *result)
{
    struct payload payload;
    if (unlikely(!result || (uint64_t)count > INT32_MAX || lost_or_revoked_count > 0))
        return false;
    struct comm *comm = check_from_cache(address, count, datatype, source, tag, handle, &payload);
    if (unlikely(!comm || match_first(&comm->lanes[LANE_USER].unexpected) ||
                 comm->lanes[LANE_USER].posted.index || !slabs[OBJECT_REQUEST].vacancies))
        return false;
    struct request *request = request_take(REQUEST_RECEIVE, comm, LANE_USER, &payload);
    receive_post(request, &(struct envelope){comm, LANE_USER, source, tag});
    *result = handle_of_new(request);
    return true;
}

#define fast_path_send_c fast_path_send
#define fast_path_isend_c fast_path_isend
#define fast_path_irecv_c fast_path_irecv
