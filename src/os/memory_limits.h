/* How much memory this process may still take. */
#pragma once

#include "os/compiler.h"

/* The lesser of what the host has free and what its cgroup allows. */
int64_t memory_available(void);

/* The bytes that it may pin, by `ulimit -l`; INT64_MAX if that is unlimited, or it is exempt, as root is. */
int64_t memory_lock_limit(void);

/* To the hard limit. */
void memory_raise_lock_limit(void);
