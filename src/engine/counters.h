/* What the engine counts, in all lanes together. */
#pragma once

#include "wire/packet_header.h"

struct counters {
    /* Totals. A message counts as received when it is matched. */
    uint64_t messages_sent;
    uint64_t bytes_sent;
    uint64_t messages_received;
    uint64_t bytes_received;
    uint64_t single_copy_bytes;
    uint64_t sleeps;

    /* Levels. */
    uint64_t posted_receives;
    uint64_t unexpected_messages;
    uint64_t unexpected_bytes; /* what DUNLIN_BUFFER_LIMIT bounds */
};

extern INTERNAL struct counters counters;
