/* The process that takes a rank's bootstrap record locks the socket and sets close-on-exec. That classifies
 * the rank's other descendants. One that starts while the lock is held is a job of its own. One that
 * starts afterwards is the rank's next program, and asks for a new record. These must fail instead of
 * silently running as singletons: one whose wrapper closed the socket, and one that a daemon started with the
 * rank's variables. */
#include "boot/inherited_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "os/ancestors.h"
#include "os/other_process.h"
#include "wire/codec.h"
#include "wire/control_protocol.h"

#define CLOSED_ADVICE "let it pass that descriptor on (in Python, with close_fds=False)"
#define DETACHED_ADVICE                                                                                      \
    "a daemon, such as tmux's or a container's, passes on no descriptors. Have the rank's command start "    \
    "the program itself, or run mpiexec inside the daemon. " CONTROL_SINGLETONS_ADVICE

enum { AGENT_TIMEOUT = 30 }; /* seconds */

/* Neither this process nor an ancestor has the socket of the rank whose variables it has. */
static bool is_detached;

static bool has_bootstrap_record(int control_socket)
{
    uint8_t bytes[sizeof(int32_t)];
    int type = 0;
    socklen_t length = sizeof type;
    if (getsockopt(control_socket, SOL_SOCKET, SO_TYPE, &type, &length) != 0 || type != SOCK_SEQPACKET)
        return false;
    ssize_t peeked = recv(control_socket, bytes, sizeof bytes, MSG_PEEK | MSG_DONTWAIT);
    struct reader reader = reader_of(bytes, maximum(peeked, 0));
    return get_number(&reader, 0, INT32_MAX) == CONTROL_MAGIC;
}

/* False if another process has the lock. Sandboxes that have no locks fail in other ways, and then the
 * bootstrap record alone decides. */
static bool try_to_lock(int control_socket)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(control_socket, F_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

/* The inode of the socket of the rank whose variables this process has, or 0. */
static ino_t expected_inode(void)
{
    const char *socket = getenv(CONTROL_SOCKET_VARIABLE);
    return socket ? strtoull(socket, NULL, 10) : 0;
}

/* A daemon that one rank started may hand that rank's socket to a program that has another's variables. */
static bool is_expected_socket(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) &&
           (!expected_inode() || status.st_ino == expected_inode());
}

/* Makes the job fail, unless the agent answers that the rank is in MPI already. False without an answer, as
 * from a job that has ended, or runs on another host. */
static bool report_to_agent(const char *reason)
{
    const char *variable = getenv(CONTROL_SOCKET_VARIABLE);
    const char *name = variable ? strchr(variable, ':') : NULL;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!name || strlen(++name) >= sizeof address.sun_path)
        return false;
    memcpy(address.sun_path + 1, name, strlen(name));
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name);
    struct timeval timeout = {.tv_sec = AGENT_TIMEOUT};
    struct writer report = {0};
    put_wide(&report, expected_inode());
    put_text(&report, reason);
    uint8_t is_in_mpi = false;
    int agent = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    /* SO_PASSCRED also gives the socket a name, to which the answer can go. */
    if (agent >= 0 && !report.failed &&
        setsockopt(agent, SOL_SOCKET, SO_PASSCRED, &(int){true}, sizeof(int)) == 0 &&
        setsockopt(agent, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0 &&
        connect(agent, (const struct sockaddr *)&address, length) == 0 &&
        TEMP_FAILURE_RETRY(send(agent, report.bytes, report.length, MSG_NOSIGNAL)) > 0)
        TEMP_FAILURE_RETRY(recv(agent, &is_in_mpi, sizeof is_in_mpi, 0));
    if (agent >= 0)
        close(agent);
    free(report.bytes);
    return is_in_mpi;
}

/* Copies the socket from a wrapper that did not pass it on, such as Python's subprocess. An ancestor that has
 * set close-on-exec on it is the rank itself. */
static int copy_from_wrapper(int *control_socket)
{
    pid_t owner;
    int flags;
    *control_socket = -1;
    is_detached = !ancestors_find_socket(CONTROL_DESCRIPTOR, expected_inode(), &owner, &flags);
    if (is_detached || flags & O_CLOEXEC)
        return MPI_SUCCESS;
    *control_socket = process_copy_descriptor(owner, CONTROL_DESCRIPTOR);
    if (*control_socket >= 0 || control_allows_singletons(getenv(CONTROL_SINGLETONS_SETTING)) ||
        report_to_agent("has a wrapper that closed the socket to mpiexec; " CLOSED_ADVICE))
        return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER,
                "process %d closed descriptor %d, the socket to mpiexec, when it started this "
                "program; " CLOSED_ADVICE,
                owner, CONTROL_DESCRIPTOR);
}

static bool has_multi_rank_variables(void)
{
    const char *size = getenv(CONTROL_VARIABLE);
    return size && strcmp(size, "1") != 0;
}

static bool descends_from_joined_rank(void)
{
    const char *socket = getenv(CONTROL_SOCKET_VARIABLE);
    return socket && !*socket;
}

/* Whether the descriptor is the rank's socket, and was kept by exec. */
static bool is_inherited(int descriptor)
{
    return fcntl(descriptor, F_GETFD) == 0 && is_expected_socket(descriptor);
}

/* A wrapper may have cleared the variables too, but the ranks are in their agent's session. */
static bool may_have_lost_control_socket(void)
{
    if (!getenv(CONTROL_VARIABLE))
        return ancestors_session_is_led_by("dunlin-agent");
    return (has_multi_rank_variables() || is_inherited(CONTROL_DESCRIPTOR)) && !descends_from_joined_rank();
}

/* Waits until all ranks have asked. What mpiexec sent to the previous program may come first. */
static int ask_for_next_record(int control_socket)
{
    uint8_t bytes[sizeof(int32_t)];
    struct writer request = {.bytes = bytes, .capacity = sizeof bytes};
    put_number(&request, CONTROL_NEXT_PROGRAM);
    bool is_open = TEMP_FAILURE_RETRY(send(control_socket, bytes, request.length, MSG_NOSIGNAL)) > 0;
    while (is_open && TEMP_FAILURE_RETRY(recv(control_socket, bytes, sizeof bytes, MSG_PEEK)) > 0) {
        if (has_bootstrap_record(control_socket))
            return MPI_SUCCESS;
        is_open = recv(control_socket, bytes, sizeof bytes, MSG_DONTWAIT) > 0;
    }
    return fail(MPI_ERR_OTHER,
                "the rank that started this program has ended; have its script wait for the program");
}

/* For a process that has no bootstrap record at the usual descriptor, though mpiexec started it or gave it
 * its variables. */
static int find_lost_control_socket(int *control_socket)
{
    int candidate = CONTROL_DESCRIPTOR;
    int error = is_inherited(candidate) ? MPI_SUCCESS : copy_from_wrapper(&candidate);
    if (candidate < 0)
        return error;
    bool is_rank = try_to_lock(candidate);
    if (is_rank && !has_bootstrap_record(candidate)) {
        is_rank = !control_allows_singletons(getenv(CONTROL_SINGLETONS_SETTING));
        error = is_rank ? ask_for_next_record(candidate) : MPI_SUCCESS;
    }
    if (is_rank && !error)
        *control_socket = candidate;
    else
        close(candidate);
    return error;
}

int inherited_socket_find(int *control_socket)
{
    *control_socket = -1;
    if (control_demands_singleton(getenv(CONTROL_SINGLETONS_SETTING)))
        return MPI_SUCCESS;
    if (!has_bootstrap_record(CONTROL_DESCRIPTOR))
        return may_have_lost_control_socket() ? find_lost_control_socket(control_socket) : MPI_SUCCESS;
    if (try_to_lock(CONTROL_DESCRIPTOR))
        *control_socket = CONTROL_DESCRIPTOR;
    else
        is_detached = !is_expected_socket(CONTROL_DESCRIPTOR);
    return MPI_SUCCESS;
}

int inherited_socket_check_singleton(void)
{
    if (!is_detached || !has_multi_rank_variables() ||
        control_allows_singletons(getenv(CONTROL_SINGLETONS_SETTING)) ||
        report_to_agent("gave its variables to an MPI program that cannot join the job: " DETACHED_ADVICE))
        return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER,
                "this program has the variables of one of %.10s ranks (" CONTROL_VARIABLE
                "), but cannot join their job: " DETACHED_ADVICE,
                getenv(CONTROL_VARIABLE));
}

/* If this fails, or a child gets an older copy of the environment, the child learns the same from its
 * ancestors or from the agent. */
void inherited_socket_release_children(void)
{
    const char *guard = getenv(CONTROL_GUARD_VARIABLE);
    if (getenv(CONTROL_VARIABLE))
        setenv(CONTROL_SOCKET_VARIABLE, "", true);
    if (guard && strncmp(guard, CONTROL_GUARD, strlen(CONTROL_GUARD)) == 0)
        unsetenv(CONTROL_GUARD_VARIABLE);
}
