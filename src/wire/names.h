/* How jobs and processes are named between processes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Random, so that jobs that meet later never collide. */
struct job_id {
    uint64_t words[2];
};

static inline bool job_id_is_same(struct job_id left, struct job_id right)
{
    return left.words[0] == right.words[0] && left.words[1] == right.words[1];
}

/* How to reach a process over a network, and the secret that it asks of callers. Only the transports read the
 * bytes. Network addresses travel only over lines that are already trusted. */
enum { PACKED_ADDRESS_LIMIT = 448 };

struct packed_address {
    uint32_t length;
    uint8_t bytes[PACKED_ADDRESS_LIMIT];
};
