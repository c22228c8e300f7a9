/* The movement of one buffer to or from a range of a view, and how a process does it alone. */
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

static inline void transfer_note(struct file_transfer *transfer, int error)
{
    transfer->error = first_error(transfer->error, error);
}

/* The same for an errno, or zero. */
void transfer_note_errno(struct file_transfer *transfer, int cause);

/* Moves the data without the library's lock. A write touches only the bytes of the view. */
void transfer_alone(struct file_transfer *transfer);
