#include "io/consistency.h"

#include <pthread.h>

#include "base/assert.h"
#include "io/collective_outcome.h"
#include "io/posix.h"
#include "io/range_lock.h"

/* The most that a cache may write back as a unit: the largest folio with pages of 4 KiB. */
enum { CACHE_BLOCK = 2 * MIB };

/* These are reduced by MPI_MIN. The minimum of a complement gives the maximum. */
enum { FACT_COHERENCE_COMPLEMENT, FACT_SIZE_COMPLEMENT, FACT_INODE, FACT_INODE_COMPLEMENT, FACTS };

static const struct run whole_file = {0, 0};

/* FUSE with a write-back cache never asks its daemon for the size again, and so ends reads too early. A size
 * that is below what another rank saw before a barrier reveals that. */
static void compare_size(struct file *file, int64_t greatest_size)
{
    int64_t size;
    file->has_stale_size = false;
    if (file->filesystem.coherence == COHERENCE_UNKNOWN && !disk_size(file, &size))
        file->has_stale_size = size < greatest_size;
}

static void prepare_cache(struct file *file, const struct stat *status)
{
    if (!filesystem_goes_stale(file->filesystem))
        return;
    disk_drop_cache(file, whole_file);
    if (!file_is_writable(file) || file->filesystem.coherence == COHERENCE_EXACT_WRITES)
        return;
    if (!disk_bypass_cache(file, status))
        file->filesystem.coherence = COHERENCE_UNKNOWN;
}

static int gather_own_facts(struct file *file, int64_t facts[FACTS])
{
    struct stat status;
    int error = disk_status(file, &status);
    if (error)
        return error;
    prepare_cache(file, &status);
    facts[FACT_COHERENCE_COMPLEMENT] = ~(int64_t)file->filesystem.coherence;
    facts[FACT_SIZE_COMPLEMENT] = ~status.st_size;
    if (file->is_regular && file->filesystem.coherence == COHERENCE_LOCAL) {
        facts[FACT_INODE] = (int64_t)status.st_ino;
        facts[FACT_INODE_COMPLEMENT] = ~(int64_t)status.st_ino;
    }
    return MPI_SUCCESS;
}

static int check_protection(const struct file *file)
{
    if (!file->lacks_locks || file->is_direct || file->filesystem.coherence != COHERENCE_UNKNOWN)
        return MPI_SUCCESS;
    return disk_fail(ENOLCK, "safely write", file->name);
}

int consistency_open(struct file *file, int error)
{
    int64_t facts[FACTS] = {INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX};
    error = agree_on_least(file->comm, error ? error : gather_own_facts(file, facts), facts, FACTS);
    if (error)
        return error;
    file->weakest_coherence = (enum coherence) ~facts[FACT_COHERENCE_COMPLEMENT];
    compare_size(file, ~facts[FACT_SIZE_COMPLEMENT]);
    if (!file_is_writable(file))
        return MPI_SUCCESS;
    if (facts[FACT_INODE] < ~facts[FACT_INODE_COMPLEMENT])
        return fail(MPI_ERR_NOT_SAME,
                    "'%.100s' is not the same file on all ranks; write to a file system that they share, or "
                    "open a file for each with MPI_COMM_SELF",
                    file->name);
    if (file->weakest_coherence != COHERENCE_UNKNOWN)
        return MPI_SUCCESS;
    file->always_locks = true;
    error = range_lock_probe(file);
    return agree_on_outcome(file->comm, error ? error : check_protection(file));
}

/* The cache is dropped after the barrier, so that one call suffices among the ranks of this open. */
int consistency_sync(struct file *file, int error)
{
    int64_t size = 0;
    error = first_error(disk_sync(file), error);
    file->has_stale_size = false;
    if (!error && file->weakest_coherence == COHERENCE_UNKNOWN)
        error = disk_size(file, &size);
    int64_t complement = ~size;
    error = agree_on_least(file->comm, error, &complement, 1);
    disk_drop_cache(file, whole_file);
    if (!error)
        compare_size(file, ~complement);
    return error;
}

/* Atomic mode orders the accesses of one open, so it needs no lock if just one process can write. */
int consistency_check_atomic(struct file *file)
{
    int error = file->weakest_coherence == COHERENCE_LOCAL ? MPI_SUCCESS : range_lock_probe(file);
    if (error || !file->lacks_locks || file->comm->size == 1 || !file_is_writable(file))
        return error;
    return fail(MPI_ERR_UNSUPPORTED_OPERATION,
                "atomic mode needs locks on '%.60s' that all hosts see; mount NFS without nolock and "
                "local_lock, Lustre with flock, or BeeGFS with tuneUseGlobalFileLocks",
                file->name);
}

static struct run whole_blocks(struct run range)
{
    ASSERT(range.length > 0);
    int64_t first = range.offset - range.offset % CACHE_BLOCK;
    return (struct run){first, round_up(range.offset + range.length, CACHE_BLOCK) - first};
}

static struct run range_to_lock(const struct file *file, struct run range)
{
    return file->always_locks ? whole_blocks(range) : range;
}

int consistency_begin_access(struct file *file, bool is_write, struct run range)
{
    if (is_write)
        disk_prepare_write(file, range);
    if (!consistency_needs_lock(file))
        return 0;
    struct caller outer = callback_begin();
    pthread_mutex_lock(&file->lock_mutex);
    callback_end(outer);
    int cause = file->lacks_locks ? 0 : range_lock_take(file, is_write, range_to_lock(file, range));
    if (cause)
        pthread_mutex_unlock(&file->lock_mutex);
    else if (file->is_atomic || !file->is_direct)
        disk_drop_cache(file, whole_blocks(range));
    return cause;
}

int consistency_end_access(struct file *file, bool is_write, struct run range)
{
    if (!consistency_needs_lock(file))
        return 0;
    int cause = is_write && consistency_has_private_cache(file) ? disk_flush(file) : 0;
    int failure = file->lacks_locks ? 0 : range_lock_release(file, range_to_lock(file, range));
    pthread_mutex_unlock(&file->lock_mutex);
    return cause ? cause : failure;
}
