/* Reads the bootstrap record and the description of the job, whose fields wire/control_protocol.h lists. */
#include "boot/mpiexec_bootstrap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "boot/boot.h"
#include "boot/inherited_socket.h"
#include "wire/codec.h"
#include "wire/control_protocol.h"

enum { DESCRIPTOR_LIMIT = BOOTSTRAP_RECORD_FIRST_WAKEUP_FD + WAKEUP_FD_LIMIT };

/* Never freed, since `boot` and the environment point into it. */
static uint8_t *description;

/* Only the first program of a spawned rank has parents. */
static bool is_first_program;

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

/* Restores the settings if a container has cleared the environment, as the missing variable shows. */
static int restore_settings(const char **assignments)
{
    if (getenv(CONTROL_SOCKET_VARIABLE))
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
    boot.parent_text = *parent_text && is_first_program ? parent_text : NULL;
    const char **assignments = get_texts(&reader);
    boot.info = get_texts(&reader);
    int error;
    if (!assignments || !boot.info)
        error = fail_no_memory("the job's description");
    else
        error = reader.failed ? fail_malformed() : restore_settings(assignments);
    free(assignments);
    if (error)
        return error;
    boot.job = job_intern(id, size);
    return boot.job ? read_hosts(&reader) : fail_no_memory("the job");
}

static int read_description(int file)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return fail_malformed();
    description = malloc(status.st_size);
    if (!description)
        return fail_no_memory("the job's description");
    if (pread(file, description, status.st_size, 0) != status.st_size)
        return fail_malformed();
    return parse_description(reader_of(description, status.st_size));
}

static int parse_bootstrap_record(struct reader reader)
{
    get_number(&reader, CONTROL_MAGIC, CONTROL_MAGIC);
    int version = get_number(&reader, 0, INT32_MAX);
    if (version != CONTROL_VERSION)
        return fail(MPI_ERR_OTHER,
                    "mpiexec speaks version %d of the launch protocol, and this library version %d; use the "
                    "mpiexec that came with the library",
                    version, CONTROL_VERSION);
    boot.rank = get_number(&reader, 0, INT32_MAX - 1);
    boot.is_oversubscribed = get_number(&reader, false, true);
    is_first_program = get_number(&reader, false, true);
    return reader.failed ? fail_malformed() : MPI_SUCCESS;
}

static int take_descriptors(const struct msghdr *message)
{
    const struct cmsghdr *rights = CMSG_FIRSTHDR(message);
    int count = rights ? (int)((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int)) : 0;
    if (count <= BOOTSTRAP_RECORD_FIRST_WAKEUP_FD || message->msg_flags & MSG_CTRUNC)
        return fail(MPI_ERR_OTHER, "no room for the descriptors that mpiexec sent; raise `ulimit -n`");
    int files[DESCRIPTOR_LIMIT];
    memcpy(files, CMSG_DATA(rights), count * sizeof(int));
    boot.share.memory = files[BOOTSTRAP_RECORD_MEMORY];
    boot.share.wakeup_fd_count = count - BOOTSTRAP_RECORD_FIRST_WAKEUP_FD;
    memcpy(boot.share.wakeup_fds, files + BOOTSTRAP_RECORD_FIRST_WAKEUP_FD,
           boot.share.wakeup_fd_count * sizeof(int));
    int error = read_description(files[BOOTSTRAP_RECORD_DESCRIPTION]);
    close(files[BOOTSTRAP_RECORD_DESCRIPTION]);
    return error;
}

static int read_bootstrap_record(int control_socket)
{
    uint8_t bytes[CONTROL_REPLY_LIMIT];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(DESCRIPTOR_LIMIT * sizeof(int))];
    struct iovec part = {bytes, sizeof bytes};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    ssize_t length = recvmsg(control_socket, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    if (length < 0 || fcntl(control_socket, F_SETFD, FD_CLOEXEC) != 0)
        return fail(MPI_ERR_OTHER, "cannot read from mpiexec: %s", strerror(errno));
    int error = parse_bootstrap_record(reader_of(bytes, length));
    return error ? error : take_descriptors(&message);
}

int mpiexec_bootstrap_start(int *control_socket)
{
    int error = inherited_socket_find(control_socket);
    if (*control_socket < 0)
        return error;
    error = read_bootstrap_record(*control_socket);
    inherited_socket_release_children();
    return error;
}
