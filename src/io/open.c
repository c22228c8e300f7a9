/* Opening and closing files, and the calls that have no open file. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "comm/construct.h"
#include "io/collective_outcome.h"
#include "io/consistency.h"
#include "io/file_pointer.h"
#include "io/posix.h"
#include "object/errhandler.h"

/* The mode in a form that is the same in every ABI, or -1 if it has other bits. */
static int portable_mode(int mode)
{
    static const int flags[] = {MPI_MODE_RDONLY,     MPI_MODE_WRONLY,      MPI_MODE_RDWR,
                                MPI_MODE_CREATE,     MPI_MODE_EXCL,        MPI_MODE_APPEND,
                                MPI_MODE_SEQUENTIAL, MPI_MODE_UNIQUE_OPEN, MPI_MODE_DELETE_ON_CLOSE};
    int portable = 0;
    for (size_t index = 0; index < LENGTH_OF(flags); index++) {
        portable = portable << 1 | !!(mode & flags[index]);
        mode &= ~flags[index];
    }
    return mode ? -1 : portable;
}

static int check_mode(int mode)
{
    if (portable_mode(mode) < 0)
        return fail(MPI_ERR_AMODE, "amode is %d, which has bits that are not access modes", mode);
    if (__builtin_popcount(mode & (MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR)) != 1)
        return fail(MPI_ERR_AMODE,
                    "amode must have exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR");
    if ((mode & MPI_MODE_RDONLY) && (mode & (MPI_MODE_CREATE | MPI_MODE_EXCL)))
        return fail(MPI_ERR_AMODE, "MPI_MODE_RDONLY cannot go with MPI_MODE_CREATE or MPI_MODE_EXCL");
    if ((mode & MPI_MODE_RDWR) && (mode & MPI_MODE_SEQUENTIAL))
        return fail(MPI_ERR_AMODE, "MPI_MODE_RDWR cannot go with MPI_MODE_SEQUENTIAL");
    return MPI_SUCCESS;
}

static int check_name(const char *name)
{
    if (!name)
        return fail(MPI_ERR_ARG, "filename is a null pointer");
    return *disk_path(name) ? MPI_SUCCESS : fail(MPI_ERR_BAD_FILE, "filename is empty");
}

/* The path is made absolute, since the program may change its folder before it closes the file. */
static int set_delete_path(struct file *file)
{
    const char *path = disk_path(file->name);
    char *folder = *path == '/' ? strdup("") : getcwd(NULL, 0);
    int error = folder ? MPI_SUCCESS : disk_fail(errno, "find the folder of", file->name);
    if (!error && asprintf(&file->delete_path, "%s/%s", folder, path + (*path == '/')) < 0) {
        file->delete_path = NULL;
        error = fail_no_memory("a file's name");
    }
    free(folder);
    return error;
}

static void destroy(struct file *file)
{
    disk_close(file);
    pointer_close(file);
    view_close(&file->view);
    if (file->comm) {
        file->comm->host = NULL;
        comm_release(file->comm);
    }
    errhandler_attach(&file->owner, NULL);
    pthread_mutex_destroy(&file->lock_mutex);
    free(file->delete_path);
    free(file->name);
    object_destroy(file);
}

static int describe(struct file *file, const char *name, int mode, const struct info *info)
{
    int error = check_mode(mode);
    if (!error)
        error = check_name(name);
    if (error)
        return error;
    file->mode = mode;
    file->least_run_bytes = INT64_MAX;
    file->name = strdup(name);
    if (!file->name)
        return fail_no_memory("a file's name");
    error = mode & MPI_MODE_DELETE_ON_CLOSE ? set_delete_path(file) : MPI_SUCCESS;
    if (error)
        return error;
    hints_reset(file);
    error = file_set_info(file, info);
    struct datatype *byte = datatype_predefined(DATATYPE_BYTE);
    return error ? error : view_open(&file->view, byte, byte, "native", true);
}

static int open_first(struct file *file)
{
    int error = disk_open(file, true);
    if (!error && (file->mode & MPI_MODE_APPEND))
        error = disk_size(file, &file->pointer);
    return error;
}

/* Rank 0 goes first, so that the file is created once and MPI_MODE_EXCL fails only if it existed before. */
static int open_everywhere(struct file *file)
{
    struct comm *comm = file->comm;
    int error = agree_on_outcome(comm, comm->rank == 0 ? open_first(file) : MPI_SUCCESS);
    if (error)
        return error;
    error = pointer_open(file);
    if (!error && comm->rank != 0)
        error = disk_open(file, false);
    return consistency_open(file, error);
}

static int create(struct comm *comm, const char *name, int mode, const struct info *info,
                  struct file **result)
{
    if (comm_is_inter(comm))
        return fail(MPI_ERR_COMM, "%s is an intercommunicator, which cannot open a file", comm_name(comm));
    struct file *file = object_create(OBJECT_FILE, sizeof *file);
    if (!file)
        return fail_no_memory("a file");
    file->descriptor = -1;
    file->lock_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    errhandler_attach(&file->owner, errhandler_file_default()->errhandler);
    int error = comm_duplicate_private(comm, file, &file->comm);
    if (!error)
        error = agree_on_value(file->comm, describe(file, name, mode, info), portable_mode(mode), "amode");
    if (!error)
        error = open_everywhere(file);
    if (error)
        destroy(file);
    else
        *result = file;
    return error;
}

static int blame_default(int error)
{
    if (error)
        errhandler_blame(errhandler_file_default());
    return error;
}

int file_open(struct comm *comm, const char *name, int mode, const struct info *info, struct file **file)
{
    return blame_default(create(comm, name, mode, info, file));
}

int file_delete(const char *name)
{
    int error = check_name(name);
    return blame_default(error ? error : disk_delete(name));
}

int file_register_datarep(const char *name, any_function *read, any_function *write,
                          MPI_Datarep_extent_function *get_extent, void *state, bool is_large)
{
    return blame_default(datarep_register(name, read, write, get_extent, state, is_large));
}

/* Rank 0 deletes the file once all have closed it, since NFS would keep an open one under another name. */
static int delete_together(struct file *file, int error)
{
    bool is_first = file->comm->rank == 0;
    error = agree_on_outcome(file->comm,
                             first_error(error, is_first ? disk_delete(file->delete_path) : MPI_SUCCESS));
    if (!is_first && filesystem_goes_stale(file->filesystem))
        error = first_error(error, disk_look_up(file->delete_path));
    return error;
}

int file_close(struct file **handle)
{
    struct file *file = *handle;
    if (file->split)
        return fail(MPI_ERR_IO, "a split collective access to '%s' has not been ended", file->name);
    file_quiesce(file);
    /* Nobody can read a local file's data from the disk once it is deleted, so it need not get there. */
    bool is_scratch = file->delete_path && file->filesystem.coherence == COHERENCE_LOCAL;
    int error = is_scratch ? MPI_SUCCESS : disk_sync(file);
    error = first_error(error, disk_close(file));
    error = agree_on_outcome(file->comm, first_error(error, file->unreported_error));
    if (file->delete_path)
        error = delete_together(file, error);
    if (error)
        errhandler_blame(&file->owner);
    destroy(file);
    *handle = NULL;
    return error;
}
