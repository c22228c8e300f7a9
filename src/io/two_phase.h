/* Each rank's side of two-phase collective I/O (see file_domains.h). Nothing here waits for another rank. */
#pragma once

#include "io/independent.h"

struct exchange;

/* Queues behind the file's earlier collective accesses. The caller destroys the result. */
int two_phase_start(struct file_transfer *transfer, struct exchange **result);

/* True if it made progress. The outcome goes into the transfer. */
bool two_phase_step(struct exchange *exchange);

bool two_phase_is_done(const struct exchange *exchange);

/* Accepts NULL. */
void two_phase_destroy(struct exchange *exchange);
