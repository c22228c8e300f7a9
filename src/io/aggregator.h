/* The aggregator's side of two-phase I/O (see file_domains.h). It holds one chunk at a time and receives from
 * one rank at a time, so its buffers do not grow with the access or with the number of ranks. */
#pragma once

#include "io/file_domains.h"

/* Allocates all that it may need, so that it cannot fail other ranks later. Returns NULL if memory is short.
 * The caller frees the result. */
struct aggregator *aggregator_create(struct file_domains *domains, int64_t largest_chunk);

/* Call it after file_domains_decide. An aggregator that gets no chunks is done at once. */
void aggregator_start(struct aggregator *aggregator);

/* True if it made progress. */
bool aggregator_step(struct aggregator *aggregator);

bool aggregator_is_done(const struct aggregator *aggregator);
