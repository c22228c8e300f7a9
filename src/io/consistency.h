/* MPI's consistency rules, on file systems that promise less (filesystem.h).
 *
 * Hosts may write different bytes of one page at the same time. A cache that sends back whole pages would
 * undo the other host's bytes, so a writable file bypasses such a cache with O_DIRECT. That needs no lock
 * service, and also holds between separate opens and jobs.
 *
 * An unknown file system is not trusted with that alone: each access also locks the blocks that it touches.
 * If O_DIRECT is refused there, the access drops the cache once it has the lock, and flushes before it
 * unlocks. If neither O_DIRECT nor locks work, the file cannot be written.
 *
 * A file that is only read uses the cache, which opening and synchronizing drop.
 */
#pragma once

#include "io/file.h"

/* Collective, and a barrier with the outcome of agree_on_outcome. `error` is this rank's from opening. */
int consistency_open(struct file *file, int error);

/* Collective in the same way. Flushes this rank's writes, and makes those of all ranks visible to it. */
int consistency_sync(struct file *file, int error);

/* Collective. Fails unless atomic mode can be kept. */
int consistency_check_atomic(struct file *file);

/* Whether this host may hold data of the file that other hosts do not see, or that they have changed. */
static inline bool consistency_has_private_cache(const struct file *file)
{
    return filesystem_goes_stale(file->filesystem) && !file->is_direct;
}

static inline bool consistency_needs_lock(const struct file *file)
{
    return file->is_atomic || file->always_locks;
}

/* These bracket every movement of data, and return an errno or zero. The range holds all bytes that are
 * touched, except that a read without a lock needs none. An access that fails to begin is not ended. If a
 * write fails to end, none of its data counts as moved. */
int consistency_begin_access(struct file *file, bool is_write, struct run range);
int consistency_end_access(struct file *file, bool is_write, struct run range);
