/* Every function that reads or writes a file. */
#pragma once

#include "io/file.h"

/* The flags of an access combine a direction, a way to find the offset, and perhaps ACCESS_ALL. */
enum {
    ACCESS_READ = 0,
    ACCESS_WRITE = 1,
    ACCESS_AT = 2, /* without one of these three, the individual pointer is used */
    ACCESS_SHARED = 4,
    ACCESS_ORDERED = 8,
    ACCESS_ALL = 16,
};

int file_access(struct file *file, int flags, int64_t offset, const struct buffer *buffer,
                MPI_Status *status);

/* Never waits for another rank. An access that needs none is done at once, but reports through the
 * request. */
int file_start_access(struct file *file, int flags, int64_t offset, const struct buffer *buffer,
                      struct request **request);

int file_begin_split(struct file *file, int flags, int64_t offset, const struct buffer *buffer);
int file_end_split(struct file *file, int flags, MPI_Status *status);
