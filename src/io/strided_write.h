/* Writes many short runs of a file with a few system calls, and leaves the holes between them alone.
 *
 * The kernel copies the runs into a shared mapping. That is safe only where all writers share one page cache:
 * a network file system would send back whole pages, stale holes included. Since the kernel makes the copy, a
 * full disk or a bad buffer is a short count and not a signal.
 */
#pragma once

#include "io/file.h"

/* Sets `is_mappable` for a regular file that has just been opened, and may replace its descriptor. */
void strided_write_prepare(struct file *file);

/* For an ascending view. Writes as many of the cursor's next `bytes` as it can, and says how many. It
 * explains no failure: the caller writes the remainder run by run, which finds the cause. */
int64_t strided_write(struct file *file, struct view_cursor *cursor, char *memory, int64_t bytes);
