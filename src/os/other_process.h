/* Reaching into another process, where the kernel allows it. */
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include "os/compiler.h"

/* Under Yama, lets the descendants of this process's parent in. Does nothing where Yama is off. */
void process_admit_siblings(void);

/* Copies between pieces of this process's memory and one range of that process's, which may be this one.
 * Returns the bytes copied, or -1. */
int64_t process_copy(pid_t process, bool is_write, const struct iovec *local, int count, struct iovec remote);

/* A copy of that process's descriptor, or -1. It needs Linux 5.6. */
int process_copy_descriptor(pid_t process, int descriptor);
