/* Notices calls of fork, by any thread. */
#pragma once

#include "os/compiler.h"

/* Forks are noticed from the first call on. False if memory ran out for that. */
bool fork_count_start(void);

/* Whether one has been under way at any time since the previous call. */
bool fork_has_happened(void);
