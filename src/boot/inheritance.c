/* The process that takes a rank's welcome locks the socket, and closes it on exec. That tells apart the other
 * processes which descend from the same rank: one that starts while the lock is held is a job of its own, but
 * one that comes after the rank's end, or whose wrapper closed the socket, must not silently run alone.
 */
#include "boot/inheritance.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/syscalls.h"
#include "boot/ancestors.h"
#include "boot/codec.h"
#include "boot/control.h"

static bool has_welcome(int line)
{
    uint8_t bytes[sizeof(int32_t)];
    int type = 0;
    socklen_t length = sizeof type;
    if (getsockopt(line, SOL_SOCKET, SO_TYPE, &type, &length) != 0 || type != SOCK_SEQPACKET)
        return false;
    ssize_t peeked = recv(line, bytes, sizeof bytes, MSG_PEEK | MSG_DONTWAIT);
    struct reader reader = reader_of(bytes, maximum(peeked, 0));
    return get_number(&reader, 0, INT32_MAX) == CONTROL_MAGIC;
}

/* False if another process has the lock. Sandboxes that have no locks fail in other ways, and then the
 * welcome alone decides. */
static bool try_to_lock(int line)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(line, F_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

static int copy_descriptor_of(pid_t owner)
{
    int process = (int)syscall(SYS_pidfd_open, owner, 0);
    if (process < 0)
        return -1;
    int copy = (int)syscall(SYS_pidfd_getfd, process, CONTROL_DESCRIPTOR, 0);
    close(process);
    return copy;
}

/* Looks for a wrapper that has the socket but did not pass it on, as Python's subprocess does not. An
 * ancestor that closes it on exec is the rank itself. */
static int borrow_from_wrapper(int *line)
{
    pid_t owner;
    int flags;
    *line = -1;
    if (!ancestors_find_descriptor(CONTROL_DESCRIPTOR, &owner, &flags) || flags & O_CLOEXEC)
        return MPI_SUCCESS;
    *line = copy_descriptor_of(owner);
    if (*line >= 0)
        return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER,
                "process %d closed descriptor %d, the line to mpiexec, when it started this program; let it "
                "pass that descriptor on (in Python, with close_fds=False)",
                owner, CONTROL_DESCRIPTOR);
}

static bool descends_from_one_of_several(void)
{
    const char *size = getenv(CONTROL_VARIABLE);
    return size && strcmp(size, "1") != 0;
}

/* For a process that has no welcome at the usual descriptor, though mpiexec is among its ancestors. */
static int find_lost_line(int *line)
{
    int candidate = CONTROL_DESCRIPTOR;
    bool is_inherited = fcntl(candidate, F_GETFD) == 0; /* open, and kept by exec */
    int error = is_inherited ? MPI_SUCCESS : borrow_from_wrapper(&candidate);
    if (candidate < 0)
        return error;
    if (!try_to_lock(candidate)) {
        close(candidate);
        return MPI_SUCCESS;
    }
    if (!has_welcome(candidate))
        return fail(MPI_ERR_OTHER,
                    "an earlier program has already run as this rank; give each MPI program an "
                    "mpiexec of its own");
    *line = candidate;
    return MPI_SUCCESS;
}

int inheritance_find_line(int *line)
{
    *line = -1;
    if (!has_welcome(CONTROL_DESCRIPTOR))
        return descends_from_one_of_several() ? find_lost_line(line) : MPI_SUCCESS;
    if (try_to_lock(CONTROL_DESCRIPTOR))
        *line = CONTROL_DESCRIPTOR;
    return MPI_SUCCESS;
}
