/* A transfer between one buffer and a range of a view, and independent access, which moves it without other
 * ranks. */
#pragma once

#include "io/file.h"
#include "io/user_data.h"

struct file_transfer {
    struct file *file;
    struct user_data user_data;
    int64_t position; /* in the view */
    int64_t bytes;    /* how many are to move, counted in the file */
    int64_t moved;    /* how many did, up to the first that did not */
    int error;        /* the first */
};

static inline void transfer_set_error(struct file_transfer *transfer, int error)
{
    transfer->error = first_error(transfer->error, error);
}

/* The same for an errno, or zero. */
void transfer_set_errno(struct file_transfer *transfer, int cause);

/* Moves the data without the library's lock. A write touches only the bytes of the view. */
void transfer_independently(struct file_transfer *transfer);
