/* The ids of jobs and the network addresses of processes, as they pass between processes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Random, so that the ids of jobs that connect later never collide. */
struct job_id {
    uint64_t words[2];
};

static inline bool job_id_is_same(struct job_id left, struct job_id right)
{
    return left.words[0] == right.words[0] && left.words[1] == right.words[1];
}

/* A process's network address, and the secret that a peer must prove to connect. Only src/net reads the
 * bytes. Because of the secret, an address travels only over connections that are already trusted. */
enum { PACKED_ADDRESS_LIMIT = 448 };

/* What a rank publishes beside it, for the ranks of its job to reach it over a fabric. */
enum { FABRIC_ADDRESS_LIMIT = 1536 };

struct packed_address {
    uint32_t length;
    uint8_t bytes[PACKED_ADDRESS_LIMIT];
};
