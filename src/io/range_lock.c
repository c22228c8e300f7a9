#include "io/range_lock.h"

#include <fcntl.h>
#include <time.h>

#include "base/settings.h"
#include "boot/boot.h"
#include "coll/algorithms/internal.h"
#include "engine/peer.h"
#include "engine/wait.h"
#include "io/collective_outcome.h"
#include "io/posix.h"
#include "os/clock.h"

/* No access reaches this far. */
#define PROBE_OFFSET (INT64_C(1) << 62)

#define SHORTEST_PAUSE (50 * MICROSECOND)
#define LONGEST_PAUSE (20 * MILLISECOND)

static int set_lock(const struct file *file, int command, short type, struct run range)
{
    struct flock lock = {.l_type = type, .l_start = range.offset, .l_len = range.length};
    int cause;
    SYSTEM_CALL(cause, fcntl(file->descriptor, command, &lock));
    return cause;
}

static bool is_conflict(int cause)
{
    return cause == EAGAIN || cause == EACCES;
}

/* Rank 0 locks a byte, and the others must then find it locked. The clock chooses the byte, so that the probe
 * of another open is not mistaken for this one. */
int range_lock_probe(struct file *file)
{
    bool is_first = file->comm->rank == 0;
    short type = file_is_writable(file) ? F_WRLCK : F_RDLCK;
    struct run byte = {PROBE_OFFSET + clock_now(), 1};
    int cause = is_first ? set_lock(file, F_OFD_SETLK, type, byte) : 0;
    int error = internal_broadcast(file->comm, 0, &byte, sizeof byte);
    if (!is_first)
        cause = set_lock(file, F_OFD_SETLK, type, byte);
    int64_t works = is_conflict(cause) || (!cause && (is_first || type == F_RDLCK));
    error = agree_on_least(file->comm, error, &works, 1);
    if (!cause)
        range_lock_release(file, byte);
    if (!error)
        file->lacks_locks = !works;
    return error;
}

static bool knows_of_death(const struct file *file)
{
    if (!boot.tolerates_faults)
        return false;
    engine_drain();
    return comm_check_losses(file->comm, MPI_ANY_SOURCE) != MPI_SUCCESS;
}

/* A process's locks end with it, but a server may keep those of a host that is lost. So this gives up if the
 * lock stays taken for long after a death. */
static int poll_for_lock(struct file *file, short type, struct run range)
{
    int64_t waited_since_death = 0;
    for (int64_t pause = SHORTEST_PAUSE;; pause = minimum(2 * pause, LONGEST_PAUSE)) {
        int cause = set_lock(file, F_OFD_SETLK, type, range);
        if (!is_conflict(cause))
            return cause;
        if (knows_of_death(file))
            waited_since_death += pause;
        if (waited_since_death > settings.link_timeout * SECOND)
            return EOWNERDEAD;
        struct caller outer = callback_begin();
        clock_sleep(pause);
        callback_end(outer);
    }
}

/* An NFS client that waits in the kernel, and misses the server's callback, retries only after 30 s. */
int range_lock_take(struct file *file, bool is_write, struct run range)
{
    short type = is_write ? F_WRLCK : F_RDLCK;
    if (boot.tolerates_faults || filesystem_goes_stale(file->filesystem))
        return poll_for_lock(file, type, range);
    return set_lock(file, F_OFD_SETLKW, type, range);
}

int range_lock_release(struct file *file, struct run range)
{
    return set_lock(file, F_OFD_SETLK, F_UNLCK, range);
}
