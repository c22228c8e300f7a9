/* How much memory this process may still take. */
#pragma once

#include "os/compiler.h"

/* The lesser of what the host has free and what its cgroup allows. */
int64_t memory_available(void);
