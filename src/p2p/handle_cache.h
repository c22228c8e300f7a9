/* The handles that short sends and plain receives were given lately, so that the next ones need not look them
 * up, which takes longer in some ABIs than in others.
 *
 * No entry goes stale: a predefined datatype never changes, and a communicator's handle always names the same
 * memory, whether or not a communicator lives there.
 */
#pragma once

#include "engine/comm_state.h"

enum { KNOWN_PLACES = 128 };

struct known {
    struct known_type {
        uintptr_t handle;
        int64_t size;
    } types[KNOWN_PLACES];
    struct known_comm {
        uintptr_t handle;
        struct comm *comm;
    } comms[KNOWN_PLACES];
};

extern INTERNAL struct known known;

/* Handles are small numbers in some ABIs, and the addresses of objects of 512 bytes in another. */
static inline uint32_t known_place(uintptr_t handle)
{
    return (handle ^ handle >> 9) % KNOWN_PLACES;
}

/* Keeps the pair only if the datatype is predefined and contiguous. */
void known_add(struct comm *comm, const struct datatype *datatype);
