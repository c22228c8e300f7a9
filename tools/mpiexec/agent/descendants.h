/* What /proc shows of the processes under a rank. What it hides, or a kernel does not list, is passed over.
 */
#pragma once

#include <sys/types.h>

#include "mpiexec/common/support.h"

/* Calls `visit` for the process and each of its descendants. */
void descendants_visit(pid_t process, void (*visit)(pid_t process, int threads, void *context),
                       void *context);

/* The parts of a file of the process, such as "cmdline" with '\0' or "maps" with '\n'. */
struct words descendants_read(pid_t process, const char *file, char separator);
