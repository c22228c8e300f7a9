/* A file's size, modes and view. */
#include "io/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "coll/algorithms/internal.h"
#include "engine/wait.h"
#include "io/collective_outcome.h"
#include "io/consistency.h"
#include "io/file_pointer.h"
#include "io/posix.h"
#include "object/group_operations.h"

enum { ZEROS_BYTES = MIB };

int file_check_writable(const struct file *file)
{
    if (file_is_writable(file))
        return MPI_SUCCESS;
    return fail(MPI_ERR_READ_ONLY, "'%s' was opened with MPI_MODE_RDONLY", file->name);
}

int file_check_seekable(const struct file *file)
{
    if (!(file->mode & MPI_MODE_SEQUENTIAL))
        return MPI_SUCCESS;
    return fail(MPI_ERR_UNSUPPORTED_OPERATION,
                "'%s' was opened with MPI_MODE_SEQUENTIAL, which allows only shared and ordered accesses",
                file->name);
}

static bool is_idle(const struct wait *wait)
{
    const struct file *file = wait->subject;
    return file->pending == 0;
}

void file_quiesce(struct file *file)
{
    struct wait wait = {.is_over = is_idle, .subject = file, .purpose = "for earlier accesses to a file"};
    if (file->pending)
        engine_wait(&wait);
    file->unlimited_end = 0;
}

int file_get_size(struct file *file, int64_t *size)
{
    return disk_size(file, size);
}

/* Rank 0 acts once all ranks have finished their earlier accesses, and before any starts another. */
static int change_size(struct file *file, int64_t size, int (*change)(struct file *, int64_t))
{
    int error = file_check_writable(file);
    if (!error)
        error = file_check_seekable(file);
    if (!error && size < 0)
        error = fail(MPI_ERR_ARG, "size is %" PRId64 ", but must be at least 0", size);
    file_quiesce(file);
    /* A write that is still in this host's cache would lengthen the file again. */
    if (!error && consistency_has_private_cache(file))
        error = disk_sync(file);
    error = agree_on_value(file->comm, error, size, "size");
    if (error)
        return error;
    error = agree_on_outcome(file->comm, file->comm->rank == 0 ? change(file, size) : MPI_SUCCESS);
    return error || file->weakest_coherence <= COHERENCE_FULL ? error : consistency_sync(file, MPI_SUCCESS);
}

int file_set_size(struct file *file, int64_t size)
{
    return change_size(file, size, disk_resize);
}

/* Returns an errno, or zero. */
static int write_zeros(struct file *file, struct run range)
{
    char *zeros = calloc(1, ZEROS_BYTES);
    int cause = zeros ? consistency_begin_access(file, true, range) : ENOMEM;
    if (!cause) {
        for (int64_t done = 0; done < range.length && !cause; done += ZEROS_BYTES) {
            struct run run = {range.offset + done, minimum(range.length - done, ZEROS_BYTES)};
            disk_move(file, true, run, zeros, &cause);
        }
        int failure = consistency_end_access(file, true, range);
        cause = cause ? cause : failure;
    }
    free(zeros);
    return cause;
}

/* MPI treats the added bytes as written by this call. Another open may be writing the earlier ones, so holes
 * among those are not filled. */
static int allocate(struct file *file, int64_t size)
{
    int cause = disk_allocate(file, size);
    if (cause == EOPNOTSUPP) {
        int64_t present;
        int error = disk_size(file, &present);
        if (error || present >= size)
            return error;
        cause = write_zeros(file, (struct run){present, size - present});
    }
    return cause ? disk_fail(cause, "allocate space for", file->name) : MPI_SUCCESS;
}

int file_preallocate(struct file *file, int64_t size)
{
    return change_size(file, size, allocate);
}

/* All ranks get the same outcome, since one rank's descriptor may have written the data of another. */
int file_sync(struct file *file)
{
    file_quiesce(file);
    int error = file->unreported_error;
    file->unreported_error = MPI_SUCCESS;
    return consistency_sync(file, error);
}

int file_get_group(struct file *file, struct group **group)
{
    *group = group_open(file->comm->group);
    return MPI_SUCCESS;
}

int file_get_mode(struct file *file, int *mode)
{
    *mode = file->mode;
    return MPI_SUCCESS;
}

int file_get_atomicity(struct file *file, int *flag)
{
    *flag = file->is_atomic;
    return MPI_SUCCESS;
}

int file_set_atomicity(struct file *file, int flag)
{
    file_quiesce(file);
    int error = agree_on_value(file->comm, MPI_SUCCESS, flag != 0, "flag");
    if (!error && flag)
        error = consistency_check_atomic(file);
    if (!error)
        file->is_atomic = flag != 0;
    return error;
}

static int check_displacement(const struct file *file, int64_t displacement)
{
    bool is_sequential = file->mode & MPI_MODE_SEQUENTIAL;
    if (is_sequential != (displacement == MPI_DISPLACEMENT_CURRENT))
        return fail(MPI_ERR_ARG, "disp must be MPI_DISPLACEMENT_CURRENT exactly if the file was opened with "
                                 "MPI_MODE_SEQUENTIAL, and must not otherwise be negative");
    if (!is_sequential && displacement < 0)
        return fail(MPI_ERR_ARG, "disp is %" PRId64 ", but must be at least 0", displacement);
    return MPI_SUCCESS;
}

static int agree_on_view(struct file *file, int error, const struct view *view)
{
    int64_t values[AGREE_VALUE_LIMIT] = {view->etype_bytes};
    _Static_assert(sizeof view->datarep->name <= sizeof values - sizeof *values, "the name fits");
    if (!error)
        memcpy(values + 1, view->datarep->name, strlen(view->datarep->name));
    return agree_on_values(file->comm, error, values, LENGTH_OF(values), "datarep and the size of etype");
}

static int find_current_displacement(struct file *file, int64_t *displacement)
{
    int64_t offset;
    int error = pointer_advance_together(file, 0, &offset);
    return error ? error : file_get_byte_offset(file, offset, displacement);
}

int file_set_view(struct file *file, int64_t displacement, struct datatype *etype, struct datatype *filetype,
                  const char *datarep, const struct info *info)
{
    struct view view = {0};
    file_quiesce(file);
    int error = check_displacement(file, displacement);
    if (!error)
        error = view_open(&view, etype, filetype, datarep, file_is_writable(file));
    error = agree_on_view(file, error, &view);
    if (!error && displacement == MPI_DISPLACEMENT_CURRENT)
        error = find_current_displacement(file, &displacement);
    int64_t least_run_bytes = view.run_bytes;
    if (!error)
        error = internal_allreduce(file->comm, &least_run_bytes, 1, DATATYPE_INT64_T, OP_MIN);
    if (error) {
        view_close(&view);
        return error;
    }
    view_close(&file->view);
    file->view = view;
    file->view.displacement = displacement;
    file->least_run_bytes = least_run_bytes;
    file->pointer = 0;
    error = pointer_set_together(file, 0, MPI_SEEK_SET);
    return error ? error : file_set_info(file, info);
}

static struct datatype *open_handle(struct datatype *datatype)
{
    if (!datatype->is_predefined)
        shared_object_open(&datatype->shared);
    return datatype;
}

int file_get_view(struct file *file, int64_t *displacement, struct datatype **etype,
                  struct datatype **filetype, char *datarep)
{
    *displacement = file->view.displacement;
    *etype = open_handle(file->view.etype);
    *filetype = open_handle(file->view.filetype);
    snprintf(datarep, MPI_MAX_DATAREP_STRING, "%s", file->view.datarep->name);
    return MPI_SUCCESS;
}

int file_get_type_extent(struct file *file, struct datatype *datatype, int64_t *extent)
{
    struct datatype *stored;
    int error = datarep_lay_out(file->view.datarep, datatype, &stored);
    if (!error) {
        *extent = stored->extent;
        datatype_release(stored);
    }
    return error;
}

int file_get_byte_offset(struct file *file, int64_t offset, int64_t *displacement)
{
    int64_t position;
    int error = view_locate(&file->view, offset, 0, &position);
    if (!error)
        *displacement = view_offset_at(&file->view, position);
    return error;
}
