#include "io/read_write.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/assert.h"
#include "coll/algorithms/internal.h"
#include "engine/wait.h"
#include "io/file_domains.h"
#include "io/file_pointer.h"
#include "io/two_phase.h"

/* An access that has a request. It may have to wait for the shared pointer, or for two-phase I/O. */
struct access {
    struct task task;
    struct file_transfer transfer;
    struct pointer_request pointer_request;
    struct exchange *exchange;
    struct request *request;
    int64_t bytes_in_memory;
    int flags;
    bool is_done;
    bool is_reported;
};

static int check_flags(const struct file *file, int flags)
{
    int error = flags & (ACCESS_SHARED | ACCESS_ORDERED) ? MPI_SUCCESS : file_check_seekable(file);
    if (!error && (flags & ACCESS_WRITE))
        return file_check_writable(file);
    if (!error && (file->mode & MPI_MODE_WRONLY))
        return fail(MPI_ERR_ACCESS, "'%s' was opened with MPI_MODE_WRONLY", file->name);
    return error;
}

static int check_fit(const struct view *view, const struct user_data *user_data)
{
    if (user_data->bytes % view->etype_bytes != 0)
        return fail(MPI_ERR_TYPE,
                    "the buffer's %" PRId64 " bytes are not a whole number of etypes of %" PRId64,
                    user_data->bytes, view->etype_bytes);
    if (user_data->is_write && user_data->bytes > 0 && view->tile->size == 0)
        return fail(MPI_ERR_IO, "the view's filetype is empty, so the data has nowhere to go");
    return MPI_SUCCESS;
}

static int locate(struct file_transfer *transfer, int64_t offset)
{
    return view_locate(&transfer->file->view, offset, transfer->bytes, &transfer->position);
}

/* A pointer advances by what was asked for, whatever is then moved. Only ACCESS_SHARED uses the request. */
static int find_position(struct file_transfer *transfer, int flags, int64_t offset,
                         struct pointer_request *pointer_request)
{
    struct file *file = transfer->file;
    int64_t etypes = transfer->bytes / file->view.etype_bytes;
    if (flags & ACCESS_AT)
        return locate(transfer, offset);
    if (flags & ACCESS_SHARED)
        return pointer_advance(file, etypes, pointer_request);
    if (flags & ACCESS_ORDERED) {
        int error = pointer_advance_together(file, etypes, &offset);
        return error ? error : locate(transfer, offset);
    }
    int error = locate(transfer, file->pointer);
    if (!error)
        file->pointer += etypes;
    return error;
}

/* After an error the caller must not call conclude. */
static int prepare(struct file_transfer *transfer, struct file *file, int flags, int64_t offset,
                   const struct buffer *buffer, struct pointer_request *pointer_request)
{
    *transfer = (struct file_transfer){.file = file};
    int error = check_flags(file, flags);
    if (!error)
        error = user_data_open(&transfer->user_data, buffer, file->view.datarep, flags & ACCESS_WRITE);
    if (error)
        return error;
    transfer->bytes = file->view.tile->size > 0 ? transfer->user_data.bytes : 0;
    error = check_fit(&file->view, &transfer->user_data);
    if (!error)
        error = find_position(transfer, flags, offset, pointer_request);
    if (error) {
        user_data_close(&transfer->user_data);
        return error;
    }
    file->pending++;
    /* A bad value fails the access later, so that the rank still takes part in a collective one. */
    transfer_set_error(transfer, user_data_check_values(&transfer->user_data));
    return MPI_SUCCESS;
}

/* Returns how many bytes of the buffer moved. */
static int64_t conclude(struct file_transfer *transfer)
{
    ASSERT(transfer->file->pending > 0);
    int64_t bytes;
    transfer_set_error(transfer, user_data_finish(&transfer->user_data, transfer->moved, &bytes));
    user_data_close(&transfer->user_data);
    transfer->file->pending--;
    return bytes;
}

/* A pipe has no offsets, so the ranks of an ordered access take turns. */
static void move_data(struct file_transfer *transfer, int flags)
{
    struct comm *comm = transfer->file->comm;
    if (!(flags & ACCESS_ORDERED) || !transfer->file->orders_by_turns) {
        transfer_independently(transfer);
        return;
    }
    for (int turn = 0; turn < comm->size; turn++) {
        if (turn == comm->rank)
            transfer_independently(transfer);
        transfer_set_error(transfer, internal_barrier(comm));
    }
}

/* Returns whether anything happened. */
static bool advance(struct access *access)
{
    struct file_transfer *transfer = &access->transfer;
    if (access->exchange) {
        bool has_moved = two_phase_step(access->exchange);
        access->is_done = two_phase_is_done(access->exchange);
        return has_moved;
    }
    if (access->flags & ACCESS_SHARED) {
        if (!pointer_request_is_complete(&access->pointer_request))
            return false;
        int64_t offset;
        int error = pointer_request_finish(&access->pointer_request, &offset);
        transfer_set_error(transfer, error ? error : locate(transfer, offset));
    }
    move_data(transfer, access->flags);
    access->is_done = true;
    return true;
}

static void complete(struct access *access)
{
    two_phase_destroy(access->exchange);
    access->bytes_in_memory = conclude(&access->transfer);
    request_complete(access->request, access->transfer.error);
}

static bool step(struct task *task)
{
    struct access *access = CONTAINER_OF(task, struct access, task);
    bool has_moved = advance(access);
    if (access->is_done) {
        task_stop(task);
        complete(access);
    }
    return has_moved;
}

static int report(struct request *request, MPI_Status *status)
{
    struct access *access = request->subject;
    access->is_reported = true;
    status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, access->bytes_in_memory);
    return access->transfer.error;
}

/* The failure of an access whose request was freed comes out when the file is synchronized or closed. */
static int destroy(struct request *request)
{
    struct access *access = request->subject;
    struct file *file = request->comm->host;
    if (file && !access->is_reported && !file->unreported_error)
        file->unreported_error = access->transfer.error;
    free(access);
    return MPI_SUCCESS;
}

static const struct request_class access_class = {
    .noun = "an access to a file", .report = report, .destroy = destroy};

static void launch(struct access *access, int flags)
{
    access->task.step = step;
    access->flags = flags;
    if ((flags & ACCESS_ALL) && file_domains_is_needed(access->transfer.file))
        transfer_set_error(&access->transfer, two_phase_start(&access->transfer, &access->exchange));
    advance(access);
    if (access->is_done)
        complete(access);
    else
        task_start(&access->task);
}

int file_start_access(struct file *file, int flags, int64_t offset, const struct buffer *buffer,
                      struct request **request)
{
    struct access *access = calloc(1, sizeof *access);
    if (!access)
        return fail_no_memory("an access to a file");
    int error = request_create(&access_class, file->comm, access, &access->request);
    if (error) {
        free(access);
        return error;
    }
    error = prepare(&access->transfer, file, flags, offset, buffer, &access->pointer_request);
    if (error) {
        request_destroy(access->request);
        return error;
    }
    *request = access->request;
    launch(access, flags);
    return MPI_SUCCESS;
}

int file_access(struct file *file, int flags, int64_t offset, const struct buffer *buffer, MPI_Status *status)
{
    status_fill_empty(status);
    if (flags & (ACCESS_ALL | ACCESS_SHARED)) {
        struct request *request;
        int error = file_start_access(file, flags, offset, buffer, &request);
        return error ? error : request_finish(request, status);
    }
    struct file_transfer transfer;
    int error = prepare(&transfer, file, flags, offset, buffer, NULL);
    if (error)
        return error;
    move_data(&transfer, flags);
    status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, conclude(&transfer));
    return transfer.error;
}

int file_begin_split(struct file *file, int flags, int64_t offset, const struct buffer *buffer)
{
    if (file->split)
        return fail(MPI_ERR_IO, "an earlier split collective access to '%s' has not been ended", file->name);
    file->split_flags = flags;
    return file_start_access(file, flags, offset, buffer, &file->split);
}

int file_end_split(struct file *file, int flags, MPI_Status *status)
{
    struct request *request = file->split;
    if (!request || flags != file->split_flags)
        return fail(MPI_ERR_IO, "no split collective access of this kind to '%s' has begun", file->name);
    file->split = NULL;
    return request_finish(request, status);
}
