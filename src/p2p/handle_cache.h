/* A cache of the datatype and communicator handles of recent sends and receives. The fast paths use it in
 * place of the look-up, which is slow in some ABIs.
 *
 * No entry goes stale: a predefined datatype never changes, and a communicator's handle always names the same
 * memory, whether or not a communicator lives there.
 */
#pragma once

#include "engine/comm_state.h"

enum { HANDLE_CACHE_SLOTS = 128 };

struct handle_cache {
    struct cached_type {
        uintptr_t handle;
        int64_t size;
    } types[HANDLE_CACHE_SLOTS];
    struct cached_comm {
        uintptr_t handle;
        struct comm *comm;
    } comms[HANDLE_CACHE_SLOTS];
};

extern INTERNAL struct handle_cache handle_cache;

/* Handles are small numbers in some ABIs, and the addresses of objects of 512 bytes in another. */
static inline uint32_t handle_cache_slot(uintptr_t handle)
{
    return (handle ^ handle >> 9) % HANDLE_CACHE_SLOTS;
}

/* Keeps the pair only if the datatype is predefined and contiguous. */
void handle_cache_add(struct comm *comm, const struct datatype *datatype);
