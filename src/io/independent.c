#include "io/independent.h"

#include <stdlib.h>

#include "base/library_lock.h"
#include "io/consistency.h"
#include "io/posix.h"
#include "io/strided_write.h"
#include "memory/copy.h"

/* A system call costs about as much as copying a page, so runs that start closer together than that are
 * sieved out of larger reads, and written in batches. */
enum { SIEVE_DISTANCE = 4 * KIB, SIEVE_BYTES = 256 * KIB, SCRATCH_BYTES = MIB };

struct sieve {
    char *memory; /* NULL if runs are read one by one */
    struct run held;
    int64_t end; /* of what the transfer needs */
};

void transfer_set_errno(struct file_transfer *transfer, int cause)
{
    if (cause && !transfer->error)
        transfer->error =
            disk_fail(cause, transfer->user_data.is_write ? "write" : "read", transfer->file->name);
}

static bool has_close_runs(const struct file_transfer *transfer)
{
    const struct view *view = &transfer->file->view;
    int64_t runs = transfer->bytes / view->run_bytes;
    return runs >= 2 &&
           view_bounds(view, transfer->position, transfer->bytes).length / runs <= SIEVE_DISTANCE;
}

static struct sieve sieve_for(const struct file_transfer *transfer)
{
    if (transfer->user_data.is_write || transfer->file->is_pipe || !has_close_runs(transfer))
        return (struct sieve){0};
    struct run bounds = view_bounds(&transfer->file->view, transfer->position, transfer->bytes);
    return (struct sieve){.memory = malloc(minimum(bounds.length, SIEVE_BYTES)),
                          .end = bounds.offset + bounds.length};
}

static bool sieve_holds(const struct sieve *sieve, struct run run)
{
    return run.offset + run.length <= sieve->held.offset + sieve->held.length;
}

/* A run that cannot be sieved out is read by itself, which also finds out why. */
static bool sieve_read(struct sieve *sieve, struct file *file, struct run run, char *to)
{
    if (!sieve->memory || run.length > SIEVE_BYTES)
        return false;
    if (!sieve_holds(sieve, run)) {
        int cause;
        struct run wanted = {run.offset, minimum(sieve->end - run.offset, SIEVE_BYTES)};
        sieve->held = (struct run){run.offset, disk_move(file, false, wanted, sieve->memory, &cause)};
        if (!sieve_holds(sieve, run))
            return false;
    }
    copy_bytes(to, sieve->memory + (run.offset - sieve->held.offset), run.length);
    return true;
}

static int64_t move_runs(struct file_transfer *transfer, struct view_cursor *cursor, struct sieve *sieve,
                         char *memory, int64_t bytes)
{
    bool is_batched = transfer->user_data.is_write && transfer->file->is_mappable && has_close_runs(transfer);
    int64_t done = is_batched ? strided_write(transfer->file, cursor, memory, bytes) : 0;
    while (done < bytes && cursor_peek(cursor)) {
        struct run run = cursor_take(cursor, bytes - done);
        int cause = 0;
        int64_t moved =
            sieve_read(sieve, transfer->file, run, memory + done)
                ? run.length
                : disk_move(transfer->file, transfer->user_data.is_write, run, memory + done, &cause);
        done += moved;
        if (moved < run.length) {
            transfer_set_errno(transfer, cause);
            break;
        }
    }
    return done;
}

/* The pool of staging buffers is shared, so a copy to or from a GPU takes the library's lock back. */
static void copy_scratch(struct file_transfer *transfer, char *scratch, int64_t bytes, struct caller *outer)
{
    struct user_data *user_data = &transfer->user_data;
    if (user_data->payload.kind)
        callback_end(*outer);
    transfer_set_error(transfer, user_data->is_write ? user_data_pack(user_data, scratch, bytes)
                                                     : user_data_unpack(user_data, scratch, bytes));
    if (user_data->payload.kind)
        *outer = callback_begin();
}

static void move_through_scratch(struct file_transfer *transfer, struct view_cursor *cursor,
                                 struct sieve *sieve, struct caller *outer)
{
    struct user_data *user_data = &transfer->user_data;
    char *scratch = malloc(minimum(transfer->bytes, SCRATCH_BYTES));
    if (!scratch)
        transfer_set_error(transfer, fail_no_memory("packing data for a file"));
    while (transfer->moved < transfer->bytes && !transfer->error) {
        int64_t bytes = minimum(transfer->bytes - transfer->moved, SCRATCH_BYTES);
        if (user_data->is_write)
            copy_scratch(transfer, scratch, bytes, outer);
        int64_t moved = transfer->error ? 0 : move_runs(transfer, cursor, sieve, scratch, bytes);
        if (!user_data->is_write)
            copy_scratch(transfer, scratch, moved, outer);
        transfer->moved += moved;
        if (moved < bytes)
            break;
    }
    free(scratch);
}

static void move_all(struct file_transfer *transfer)
{
    struct caller outer = callback_begin();
    struct view_cursor cursor;
    cursor_start(&cursor, &transfer->file->view, transfer->position, transfer->bytes);
    struct sieve sieve = sieve_for(transfer);
    char *memory = user_data_in_place(&transfer->user_data);
    if (memory)
        transfer->moved = move_runs(transfer, &cursor, &sieve, memory, transfer->bytes);
    else
        move_through_scratch(transfer, &cursor, &sieve, &outer);
    free(sieve.memory);
    callback_end(outer);
}

void transfer_independently(struct file_transfer *transfer)
{
    if (transfer->bytes == 0 || transfer->error)
        return;
    struct file *file = transfer->file;
    bool is_write = transfer->user_data.is_write;
    struct run bounds = {0, 0};
    if (is_write || consistency_needs_lock(file))
        bounds = view_bounds(&file->view, transfer->position, transfer->bytes);
    int cause = consistency_begin_access(file, is_write, bounds);
    if (!cause) {
        move_all(transfer);
        cause = consistency_end_access(file, is_write, bounds);
    }
    if (cause && is_write)
        transfer->moved = 0;
    transfer_set_errno(transfer, cause);
}
