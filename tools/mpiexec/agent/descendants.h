/* Reads a rank's process tree from /proc. Processes that /proc hides or does not list are skipped. */
#pragma once

#include <sys/types.h>

#include "mpiexec/common/support.h"

/* Calls `callback` for the process and each of its descendants. */
void descendants_for_each(pid_t process, void (*callback)(pid_t process, int threads, void *context),
                          void *context);

/* Reads a file in /proc/PID and splits it, such as "cmdline" at '\0' or "maps" at '\n'. */
struct words descendants_read(pid_t process, const char *file, char separator);
