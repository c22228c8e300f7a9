#include "io/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/call.h"
#include "io/scatter.h"

/* Sets `cause` to the errno of a call that returns a negative value on failure, or to zero. */
#define SYSTEM_CALL(cause, call)                                                                             \
    do {                                                                                                     \
        struct caller outer = callback_begin();                                                              \
        do                                                                                                   \
            (cause) = (call) < 0 ? errno : 0;                                                                \
        while ((cause) == EINTR);                                                                            \
        callback_end(outer);                                                                                 \
    } while (0)

static int class_of_errno(int cause)
{
    switch (cause) {
    case ENOENT:
        return MPI_ERR_NO_SUCH_FILE;
    case EEXIST:
        return MPI_ERR_FILE_EXISTS;
    case EACCES:
    case EPERM:
        return MPI_ERR_ACCESS;
    case EROFS:
        return MPI_ERR_READ_ONLY;
    case ENOSPC:
    case EFBIG:
        return MPI_ERR_NO_SPACE;
    case EDQUOT:
        return MPI_ERR_QUOTA;
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG:
        return MPI_ERR_BAD_FILE;
    case EBUSY:
    case ETXTBSY:
        return MPI_ERR_FILE_IN_USE;
    case ENOMEM:
        return MPI_ERR_NO_MEM;
    case EFAULT:
        return MPI_ERR_BUFFER;
    default:
        return MPI_ERR_IO;
    }
}

int disk_fail(int cause, const char *action, const char *name)
{
    return fail(class_of_errno(cause), "cannot %s '%.160s': %s", action, name, strerror(cause));
}

static int outcome(int cause, const char *action, const char *name)
{
    return cause ? disk_fail(cause, action, name) : MPI_SUCCESS;
}

/* Other libraries choose a driver by these. All such file systems can be mounted, so one driver serves. */
const char *disk_path(const char *name)
{
    static const char *const prefixes[] = {
        "ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:", "pvfs2:", "daos:", "quobyte:", "beegfs:"};
    for (size_t index = 0; index < LENGTH_OF(prefixes); index++) {
        size_t length = strlen(prefixes[index]);
        if (strncasecmp(name, prefixes[index], length) == 0)
            return name + length;
    }
    return name;
}

/* Comes after the change, so that a flush by another thread cannot miss it. */
void disk_note_change(struct file *file)
{
    atomic_store_explicit(&file->needs_sync, true, memory_order_release);
}

static ssize_t move_some(const struct file *file, bool is_write, char *memory, int64_t bytes, int64_t offset)
{
    int descriptor = file->descriptor;
    if (file->is_pipe)
        return is_write ? write(descriptor, memory, bytes) : read(descriptor, memory, bytes);
    return is_write ? pwrite(descriptor, memory, bytes, offset) : pread(descriptor, memory, bytes, offset);
}

int64_t disk_move(struct file *file, bool is_write, struct run run, char *memory, int *cause)
{
    int64_t done = 0;
    *cause = 0;
    while (done < run.length) {
        ssize_t moved;
        SYSTEM_CALL(*cause,
                    moved = move_some(file, is_write, memory + done, run.length - done, run.offset + done));
        if (moved == 0 && is_write)
            *cause = ENOSPC;
        if (moved <= 0)
            break;
        done += moved;
    }
    if (is_write)
        disk_note_change(file);
    return done;
}

int disk_open(struct file *file, bool may_create)
{
    int mode = file->mode;
    int flags = O_CLOEXEC | O_NOCTTY;
    flags |= mode & MPI_MODE_RDWR ? O_RDWR : mode & MPI_MODE_WRONLY ? O_WRONLY : O_RDONLY;
    if (may_create && (mode & MPI_MODE_CREATE))
        flags |= mode & MPI_MODE_EXCL ? O_CREAT | O_EXCL : O_CREAT;
    int cause;
    SYSTEM_CALL(cause, file->descriptor = open(disk_path(file->name), flags, file->hints.permissions));
    if (cause)
        return disk_fail(cause, flags & O_CREAT ? "create" : "open", file->name);
    struct stat status;
    SYSTEM_CALL(cause, fstat(file->descriptor, &status));
    if (!cause && S_ISDIR(status.st_mode))
        cause = EISDIR;
    if (!cause && S_ISREG(status.st_mode))
        scatter_prepare(file);
    file->is_pipe = (mode & MPI_MODE_SEQUENTIAL) && lseek(file->descriptor, 0, SEEK_CUR) < 0;
    return outcome(cause, "open", file->name);
}

/* A network file system may report a failed write only now. The descriptor is gone even after a signal. */
int disk_close(struct file *file)
{
    if (file->descriptor < 0)
        return MPI_SUCCESS;
    int cause;
    SYSTEM_CALL(cause, close(file->descriptor) < 0 && errno != EINTR ? -1 : 0);
    file->descriptor = -1;
    return outcome(cause, "close", file->name);
}

int disk_delete(const char *name)
{
    int cause;
    SYSTEM_CALL(cause, unlink(disk_path(name)));
    return outcome(cause, "delete", name);
}

int disk_size(const struct file *file, int64_t *size)
{
    int cause;
    struct stat status;
    SYSTEM_CALL(cause, fstat(file->descriptor, &status));
    *size = cause ? 0 : status.st_size;
    return outcome(cause, "get the size of", file->name);
}

int disk_resize(struct file *file, int64_t size)
{
    int cause;
    SYSTEM_CALL(cause, ftruncate(file->descriptor, size));
    disk_note_change(file);
    return outcome(cause, "resize", file->name);
}

int disk_allocate(struct file *file, int64_t size)
{
    int cause = 0;
    if (size > 0)
        SYSTEM_CALL(cause, -(errno = posix_fallocate(file->descriptor, 0, size)));
    disk_note_change(file);
    return outcome(cause, "allocate space for", file->name);
}

/* EINVAL comes from pipes and devices, which have nothing to flush. */
int disk_sync(struct file *file)
{
    int cause = 0;
    if (atomic_exchange(&file->needs_sync, false))
        SYSTEM_CALL(cause, fdatasync(file->descriptor));
    return outcome(cause == EINVAL ? 0 : cause, "flush", file->name);
}

/* Unlike a process's locks, these survive when the program closes another descriptor of the file. */
int disk_lock(const struct file *file, short type, struct run range)
{
    struct flock lock = {.l_type = type, .l_start = range.offset, .l_len = range.length};
    int cause;
    SYSTEM_CALL(cause, fcntl(file->descriptor, F_OFD_SETLKW, &lock));
    return outcome(cause, "take the lock that atomic mode needs on", file->name);
}
