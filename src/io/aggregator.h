/* The aggregator's side of a collective access (see file_domains.h). It holds one window at a time and hears
 * one rank at a time, so its buffers do not grow with the access or with the number of ranks. */
#pragma once

#include "io/file_domains.h"

/* Takes all the memory that it may need, so that it cannot fail others later. NULL if there is too little;
 * otherwise it ends with free. */
struct aggregator *aggregator_create(struct file_domains *file_domains, int64_t largest_window);

/* Once the set of file domains is decided. If the set of file domains gives this rank no windows, the
 * aggregator is done at once.
 */
void aggregator_start(struct aggregator *aggregator);

/* Takes one step if it can, and says whether it did. */
bool aggregator_step(struct aggregator *aggregator);

bool aggregator_is_done(const struct aggregator *aggregator);
