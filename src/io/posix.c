#include "io/posix.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "io/name_cache.h"
#include "io/strided_write.h"
#include "node/watch.h"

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
    case EOWNERDEAD:
        return MPIX_ERR_PROC_FAILED;
    default:
        return MPI_ERR_IO;
    }
}

static const char *advice_for(int cause)
{
    switch (cause) {
    case EFBIG:
        return " for `ulimit -f` or for the file system";
    case ENOLCK:
        return "; hosts would undo each other's writes, so mount the file system with locks that all hosts "
               "see";
    case EINVAL:
        return "; the file system may refuse O_DIRECT, which keeps hosts from undoing each other's writes";
    case ESTALE:
        return "; another host has deleted the file, or the file system hides what other hosts append";
    case EOWNERDEAD:
        return "; the file stays locked after a rank's death";
    default:
        return "";
    }
}

int disk_fail(int cause, const char *action, const char *name)
{
    return fail(class_of_errno(cause), "cannot %s '%.160s': %s%s", action, name, strerror(cause),
                advice_for(cause));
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

/* It follows the change, so that a flush by another thread cannot miss it. */
void disk_mark_dirty(struct file *file)
{
    atomic_store_explicit(&file->needs_sync, true, memory_order_release);
}

static void read_size_limit(struct file *file)
{
    struct rlimit limit;
    bool is_limited = file->is_regular && getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < INT64_MAX;
    atomic_store_explicit(&file->size_limit, is_limited ? (int64_t)limit.rlim_cur : INT64_MAX,
                          memory_order_relaxed);
}

/* A program may change its limit at any time, but asking costs a third as much as a short write. So a process
 * that had no limit does not ask again for a short write below the end of an earlier one. */
void disk_prepare_write(struct file *file, struct run range)
{
    enum { SHORT_WRITE = 64 * KIB };
    int64_t end = range.offset + range.length;
    if (end <= file->unlimited_end && range.length <= SHORT_WRITE)
        return;
    read_size_limit(file);
    file->unlimited_end = file->size_limit == INT64_MAX ? maximum(file->unlimited_end, end) : 0;
}

static bool set_direct(struct file *file, bool is_direct)
{
    int flags = fcntl(file->descriptor, F_GETFL);
    if (flags < 0 || fcntl(file->descriptor, F_SETFL, is_direct ? flags | O_DIRECT : flags & ~O_DIRECT) < 0)
        return false;
    file->is_direct = is_direct;
    return true;
}

/* The flag is not given to `open`, since a FUSE daemon would pass it on to a disk. Direct access to a disk
 * must be aligned, so it is not tried if the file system says that it is on one. */
bool disk_bypass_cache(struct file *file, const struct stat *status)
{
    /* Reading ahead would fill the cache outside the range that an access has locked. */
    posix_fadvise(file->descriptor, 0, 0, POSIX_FADV_RANDOM);
    return major(status->st_dev) == 0 && set_direct(file, true);
}

static void fetch_attributes(const struct file *file)
{
    struct statx status;
    statx(file->descriptor, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE | STATX_MTIME, &status);
}

/* Fetching attributes invalidates the cache only if they have changed, and a server's clock may be too coarse
 * for that. */
void disk_drop_cache(const struct file *file, struct run range)
{
    if (!filesystem_goes_stale(file->filesystem))
        return;
    struct caller outer = callback_begin();
    fetch_attributes(file);
    if (!file->is_direct)
        posix_fadvise(file->descriptor, range.offset, range.length, POSIX_FADV_DONTNEED);
    callback_end(outer);
}

/* An unknown file system may accept O_DIRECT, and then refuse an access that is not aligned. The locks that
 * the access holds anyway make the cache safe, except FUSE's, which may fill a page with zeros from where
 * this host last saw the file end. Returns a cause. */
static int fall_back_to_cache(struct file *file)
{
    if (file->filesystem.is_fuse)
        return EINVAL;
    if (file->lacks_locks)
        return ENOLCK;
    if (!file->always_locks || !set_direct(file, false))
        return EINVAL;
    disk_drop_cache(file, (struct run){0, 0});
    return 0;
}

static ssize_t move_some(const struct file *file, bool is_write, char *memory, int64_t bytes, int64_t offset)
{
    int descriptor = file->descriptor;
    if (is_write && offset >= atomic_load_explicit(&file->size_limit, memory_order_relaxed)) {
        errno = EFBIG;
        return -1;
    }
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
        if (*cause == EINVAL && file->is_direct) {
            *cause = fall_back_to_cache(file);
            if (!*cause)
                continue;
        }
        if (moved == 0)
            *cause = is_write ? ENOSPC : file->has_stale_size ? ESTALE : 0;
        if (moved <= 0)
            break;
        done += moved;
    }
    /* After a direct write fails, FUSE cuts the file back to the size that this host last saw. */
    if (is_write && *cause && file->filesystem.is_fuse && file->is_direct)
        file->loss_errno = *cause;
    if (is_write)
        disk_mark_dirty(file);
    return done;
}

static int open_afresh(const struct file *file, int flags)
{
    const char *path = disk_path(file->name);
    if (name_cache_refresh(path) < 0)
        return -1;
    int descriptor = open(path, flags, file->hints.permissions);
    bool was_just_created = (file->mode & MPI_MODE_CREATE) && !(flags & O_CREAT);
    if (descriptor >= 0 || errno != ENOENT || !was_just_created)
        return descriptor;
    if (name_cache_force_lookup(path))
        return open(path, flags);
    errno = ENOENT;
    return -1;
}

int disk_open(struct file *file, bool may_create)
{
    int mode = file->mode;
    int flags = O_CLOEXEC | O_NOCTTY;
    flags |= mode & MPI_MODE_RDWR ? O_RDWR : mode & MPI_MODE_WRONLY ? O_WRONLY : O_RDONLY;
    if (may_create && (mode & MPI_MODE_CREATE))
        flags |= mode & MPI_MODE_EXCL ? O_CREAT | O_EXCL : O_CREAT;
    int cause;
    SYSTEM_CALL(cause, file->descriptor = open_afresh(file, flags));
    if (cause)
        return disk_fail(cause, flags & O_CREAT ? "create" : "open", file->name);
    struct stat status;
    SYSTEM_CALL(cause, fstat(file->descriptor, &status));
    if (!cause && S_ISDIR(status.st_mode))
        cause = EISDIR;
    file->is_regular = !cause && S_ISREG(status.st_mode);
    if (file->is_regular) {
        file->filesystem = filesystem_of_descriptor(file->descriptor);
        strided_write_prepare(file);
    }
    /* A child that shared the descriptor would keep this rank's locks after its death. */
    watch_keep_from_children(file->descriptor, file->comm->size > 1);
    file->is_pipe = (mode & MPI_MODE_SEQUENTIAL) && lseek(file->descriptor, 0, SEEK_CUR) < 0;
    return outcome(cause, "open", file->name);
}

/* A network file system may report a failed write only now. The descriptor is gone even after a signal. */
int disk_close(struct file *file)
{
    if (file->descriptor < 0)
        return MPI_SUCCESS;
    watch_keep_from_children(file->descriptor, false);
    int cause;
    SYSTEM_CALL(cause, close(file->descriptor) < 0 && errno != EINTR ? -1 : 0);
    file->descriptor = -1;
    return outcome(cause, "close", file->name);
}

int disk_delete(const char *name)
{
    int cause;
    SYSTEM_CALL(cause, name_cache_refresh(disk_path(name)) < 0 ? -1 : unlink(disk_path(name)));
    return outcome(cause, "delete", name);
}

int disk_look_up(const char *name)
{
    int cause;
    SYSTEM_CALL(cause, name_cache_refresh(disk_path(name)));
    return outcome(cause, "look up", name);
}

static int fresh_status(const struct file *file, struct stat *status)
{
    if (filesystem_goes_stale(file->filesystem))
        fetch_attributes(file);
    return fstat(file->descriptor, status);
}

int disk_status(const struct file *file, struct stat *status)
{
    int cause = ESTALE;
    if (!file->has_stale_size)
        SYSTEM_CALL(cause, fresh_status(file, status));
    return outcome(cause, "get the size of", file->name);
}

int disk_size(const struct file *file, int64_t *size)
{
    struct stat status = {0};
    int error = disk_status(file, &status);
    *size = status.st_size;
    return error;
}

/* A file that is beyond `ulimit -f` already may stay so. */
static bool would_outgrow_limit(struct file *file, int64_t size)
{
    int64_t present;
    read_size_limit(file);
    return size > file->size_limit && (disk_size(file, &present) || size > present);
}

int disk_resize(struct file *file, int64_t size)
{
    int cause = EFBIG;
    if (!would_outgrow_limit(file, size))
        SYSTEM_CALL(cause, ftruncate(file->descriptor, size));
    disk_mark_dirty(file);
    return outcome(cause, "resize", file->name);
}

/* posix_fallocate would fall back on rewriting a byte of each block, which races with other writers. */
int disk_allocate(struct file *file, int64_t size)
{
    int cause = EFBIG;
    if (!would_outgrow_limit(file, size))
        SYSTEM_CALL(cause, size > 0 ? fallocate(file->descriptor, 0, 0, size) : 0);
    disk_mark_dirty(file);
    return cause;
}

/* EINVAL comes from pipes and devices, which have nothing to flush. */
int disk_flush(struct file *file)
{
    int cause = 0;
    if (atomic_exchange(&file->needs_sync, false))
        SYSTEM_CALL(cause, fdatasync(file->descriptor));
    int loss = atomic_exchange(&file->loss_errno, 0);
    return cause && cause != EINVAL ? cause : loss;
}

int disk_sync(struct file *file)
{
    return outcome(disk_flush(file), "flush", file->name);
}
