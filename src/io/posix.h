/* The system calls on a file. Each gives up the library's lock, if it is held, and is retried after a signal.
 * A "cause" is an errno, or zero. */
#pragma once

#include <errno.h>
#include <sys/stat.h>

#include "base/library_lock.h"
#include "io/file.h"

/* Sets `cause` to the errno of a call that returns a negative value on failure, or to zero. */
#define SYSTEM_CALL(cause, call)                                                                             \
    do {                                                                                                     \
        struct caller outer = callback_begin();                                                              \
        do                                                                                                   \
            (cause) = (call) < 0 ? errno : 0;                                                                \
        while ((cause) == EINTR);                                                                            \
        callback_end(outer);                                                                                 \
    } while (0)

/* Explains an errno as in "cannot ACTION 'NAME': ...", and returns its error class. */
COLD int disk_fail(int cause, const char *action, const char *name);

/* The path in a file name, which may start with a prefix such as "ufs:". */
const char *disk_path(const char *name);

/* Call it before writing in this range. The kernel answers a write beyond `ulimit -f` with SIGXFSZ, so
 * disk_move stops short of the limit that this finds. */
void disk_prepare_write(struct file *file, struct run range);

/* Returns how many bytes moved. If they are too few, `*cause` says why, and is zero at the file's end. */
int64_t disk_move(struct file *file, bool is_write, struct run run, char *memory, int *cause);

/* Call it after a change to the file that does not go through the functions here. */
void disk_mark_dirty(struct file *file);

int disk_open(struct file *file, bool may_create);
int disk_close(struct file *file);
int disk_delete(const char *name);

/* Lets this host see that another has deleted the file. */
int disk_look_up(const char *name);

/* Both ask the server, if this host's cache may be stale. */
int disk_status(const struct file *file, struct stat *status);
int disk_size(const struct file *file, int64_t *size);

int disk_resize(struct file *file, int64_t size);

/* Returns a cause, which is EOPNOTSUPP if the file system cannot reserve space. */
int disk_allocate(struct file *file, int64_t size);

/* Both do nothing if this descriptor has changed nothing since the last time. The first returns a cause. */
int disk_flush(struct file *file);
int disk_sync(struct file *file);

/* Turns O_DIRECT on, and says whether that worked. */
bool disk_bypass_cache(struct file *file, const struct stat *status);

/* Forgets the size and the clean pages that lie wholly within a range, if they may be stale. A length of zero
 * has no end. */
void disk_drop_cache(const struct file *file, struct run range);
