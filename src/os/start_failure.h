/* Why a process or a thread could not be started. */
#pragma once

#include <errno.h>
#include <string.h>

/* strerror's words for EAGAIN name no resource. */
static inline const char *describe_failure_to_start(int cause)
{
    return cause == EAGAIN ? "too many processes and threads (`ulimit -u`, pids.max), or out of memory"
                           : strerror(cause);
}
