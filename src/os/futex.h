/* Synchronising through the kernel: futexes, and a barrier in all threads. */
#pragma once

#include <stdatomic.h>

#include "os/clock.h"

/* Sleeps while the word holds `expected`, for at most `timeout` nanoseconds or FOREVER. May return early. The
 * word may be in shared memory. */
void futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t timeout);
void futex_wake(_Atomic uint32_t *word);

/* Has every running thread of this process pass a full fence. False where a sandbox refuses that. */
bool membarrier_all_threads(void);

/* Whether reading that address would not fault. */
bool address_is_readable(const void *address);
