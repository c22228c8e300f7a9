/* A rank's part in a collective access (see file_domains.h). Nothing here waits for another rank. */
#pragma once

#include "io/independent.h"

struct exchange;

/* Takes its turn in the order of the file's collective calls. The result ends with exchange_destroy. */
int exchange_start(struct file_transfer *transfer, struct exchange **result);

/* Does what it can, and says whether that was anything. The outcome goes into the transfer. */
bool exchange_step(struct exchange *exchange);

bool exchange_is_done(const struct exchange *exchange);

/* Accepts NULL. */
void exchange_destroy(struct exchange *exchange);
