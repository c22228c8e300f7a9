/* The process that takes a rank's welcome locks the socket, and closes it on exec. That tells apart the other
 * processes which descend from the same rank: one that starts while the lock is held is a job of its own, but
 * one that comes after the rank's end, or whose wrapper closed the socket, must not silently run alone.
 */
#include "boot/welcome.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "boot/boot.h"
#include "boot/codec.h"
#include "boot/control.h"

/* `boot` and the environment point into it for as long as the process lives. */
static uint8_t *description;

static bool has_welcome(int line)
{
    uint8_t bytes[sizeof(int32_t)];
    int type = 0;
    socklen_t length = sizeof type;
    if (getsockopt(line, SOL_SOCKET, SO_TYPE, &type, &length) != 0 || type != SOCK_SEQPACKET)
        return false;
    struct reader reader =
        reader_of(bytes, maximum(recv(line, bytes, sizeof bytes, MSG_PEEK | MSG_DONTWAIT), 0));
    return get_number(&reader, 0, INT32_MAX) == CONTROL_MAGIC;
}

/* Sandboxes that have no locks fail in other ways, and then the welcome alone decides. */
static bool is_taken(int line)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(line, F_SETLK, &lock) != 0 && (errno == EAGAIN || errno == EACCES);
}

/* The number after a label in one of a process's files in /proc, or -1. */
static long process_field(long pid, const char *name, const char *label)
{
    char text[KIB];
    snprintf(text, sizeof text, "/proc/%ld/%s", pid, name);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return -1;
    text[maximum(read(file, text, sizeof text - 1), 0)] = '\0';
    close(file);
    const char *field = strstr(text, label);
    return field ? strtol(field + strlen(label), NULL, 0) : -1;
}

static int borrow_from(long pid, int *line)
{
    int process = (int)syscall(SYS_pidfd_open, pid, 0);
    *line = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, CONTROL_DESCRIPTOR, 0);
    if (process >= 0)
        close(process);
    if (*line >= 0)
        return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER,
                "process %ld closed descriptor %d, the line to mpiexec, when it started this program; let it "
                "pass that descriptor on (in Python, with close_fds=False)",
                pid, CONTROL_DESCRIPTOR);
}

/* Looks for a wrapper that has the socket but did not pass it on, as Python's subprocess does not. */
static int find_in_ancestors(int *line)
{
    char name[32];
    snprintf(name, sizeof name, "fdinfo/%d", CONTROL_DESCRIPTOR);
    *line = -1;
    for (long pid = getppid(); pid > 1; pid = process_field(pid, "status", "\nPPid:")) {
        long flags = process_field(pid, name, "\nflags:");
        if (flags >= 0)
            return flags & O_CLOEXEC ? MPI_SUCCESS : borrow_from(pid, line);
    }
    return MPI_SUCCESS;
}

static bool descends_from_one_of_several(void)
{
    const char *size = getenv(CONTROL_VARIABLE);
    return size && strcmp(size, "1") != 0;
}

static int find_line(int *line)
{
    *line = CONTROL_DESCRIPTOR;
    if (has_welcome(*line)) {
        *line = is_taken(*line) ? -1 : *line;
        return MPI_SUCCESS;
    }
    if (!descends_from_one_of_several()) {
        *line = -1;
        return MPI_SUCCESS;
    }
    int error = fcntl(*line, F_GETFD) == 0 ? MPI_SUCCESS : find_in_ancestors(line);
    if (error || *line < 0)
        return error;
    if (is_taken(*line)) {
        close(*line);
        *line = -1;
    } else if (!has_welcome(*line)) {
        return fail(MPI_ERR_OTHER,
                    "an earlier program has already run as this rank; give each MPI program an "
                    "mpiexec of its own");
    }
    return MPI_SUCCESS;
}

static int fail_malformed(void)
{
    return fail(MPI_ERR_INTERN, "cannot read mpiexec's description of the job");
}

static int read_hosts(struct reader *reader)
{
    struct job *job = boot.job;
    bool spans_hosts = get_number(reader, false, true);
    job->hosts = spans_hosts ? calloc(job->size, sizeof(int)) : NULL;
    if (spans_hosts && !job->hosts)
        return fail_no_memory("the job's hosts");
    for (int rank = 0; spans_hosts && rank < job->size; rank++)
        job->hosts[rank] = get_number(reader, 0, INT32_MAX);
    return reader->failed ? fail_malformed() : boot_find_local_ranks();
}

/* A container that wipes the environment takes the settings with it. */
static int restore_settings(const char **assignments)
{
    if (getenv(CONTROL_VARIABLE))
        return MPI_SUCCESS;
    for (; *assignments; assignments++) {
        char *name = strndup(*assignments, strcspn(*assignments, "="));
        bool is_set = name && (getenv(name) || putenv((char *)*assignments) == 0);
        free(name);
        if (!is_set)
            return fail_no_memory("the settings");
    }
    return MPI_SUCCESS;
}

static int parse_description(struct reader reader)
{
    struct job_id id;
    get_raw(&reader, &id, sizeof id);
    int size = get_number(&reader, boot.rank + 1, INT32_MAX);
    boot.app_number = get_number(&reader, 0, INT32_MAX);
    boot.universe_size = get_number(&reader, 1, INT32_MAX);
    const char *parent_text = get_text(&reader);
    boot.parent_text = *parent_text ? parent_text : NULL;
    const char **assignments = get_texts(&reader);
    boot.info = get_texts(&reader);
    int error = !assignments || !boot.info ? fail_no_memory("the job's description")
                : reader.failed            ? fail_malformed()
                                           : restore_settings(assignments);
    free(assignments);
    if (error)
        return error;
    boot.job = job_intern(id, size);
    return boot.job ? read_hosts(&reader) : fail_no_memory("the job");
}

static int read_description(int file)
{
    struct stat status;
    bool has_size = fstat(file, &status) == 0;
    description = has_size ? malloc(status.st_size) : NULL;
    bool is_whole = description && pread(file, description, status.st_size, 0) == status.st_size;
    close(file);
    if (has_size && !description)
        return fail_no_memory("the job's description");
    return is_whole ? parse_description(reader_of(description, status.st_size)) : fail_malformed();
}

static int read_welcome(int line)
{
    uint8_t bytes[CONTROL_REPLY_LIMIT];
    int files[WELCOME_FIRST_BELL + BELL_LIMIT];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof files)];
    struct iovec part = {bytes, sizeof bytes};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    ssize_t length = recvmsg(line, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    if (length < 0 || fcntl(line, F_SETFD, FD_CLOEXEC) != 0)
        return fail(MPI_ERR_OTHER, "cannot read from mpiexec: %s", strerror(errno));

    struct reader reader = reader_of(bytes, length);
    get_number(&reader, CONTROL_MAGIC, CONTROL_MAGIC);
    int version = get_number(&reader, 0, INT32_MAX);
    if (version != CONTROL_VERSION)
        return fail(MPI_ERR_OTHER,
                    "mpiexec speaks version %d of the launch protocol, and this library version %d; use the "
                    "mpiexec that came with the library",
                    version, CONTROL_VERSION);
    boot.rank = get_number(&reader, 0, INT32_MAX - 1);
    boot.is_crowded = get_number(&reader, false, true);

    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    int count = rights ? (int)((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int)) : 0;
    if (count <= WELCOME_FIRST_BELL || message.msg_flags & MSG_CTRUNC)
        return fail(MPI_ERR_OTHER, "no room for the descriptors that mpiexec sent; raise `ulimit -n`");
    memcpy(files, CMSG_DATA(rights), count * sizeof(int));
    boot.share.memory = files[WELCOME_MEMORY];
    boot.share.bell_count = count - WELCOME_FIRST_BELL;
    memcpy(boot.share.bells, files + WELCOME_FIRST_BELL, boot.share.bell_count * sizeof(int));
    return reader.failed ? fail_malformed() : read_description(files[WELCOME_DESCRIPTION]);
}

int welcome_accept(int *line)
{
    int error = find_line(line);
    if (error)
        *line = -1;
    return *line < 0 ? error : read_welcome(*line);
}
