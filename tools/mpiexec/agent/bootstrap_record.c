#include "mpiexec/agent/bootstrap_record.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/assert.h"
#include "wire/control_protocol.h"

struct description {
    int references;
    struct writer bytes;
    bool is_first; /* it describes the world of the ranks' first program */
    int file;      /* or -1 */
};

struct description *description_create(struct reader bytes)
{
    struct description *description = allocate(1, sizeof *description);
    *description = (struct description){.references = 1, .is_first = true, .file = -1};
    put_raw(&description->bytes, bytes.next, bytes.left);
    require(!description->bytes.failed, "get memory");
    return description;
}

void description_retain(struct description *description)
{
    description->references++;
}

void description_release(struct description *description)
{
    if (!description || --description->references > 0)
        return;
    description_close_file(description);
    free(description->bytes.bytes);
    free(description);
}

/* A description starts with the job's id. */
void description_set_id(struct description *description, struct job_id id)
{
    memcpy(description->bytes.bytes, &id, minimum(sizeof id, (int64_t)description->bytes.length));
    description->is_first = false;
}

void description_close_file(struct description *description)
{
    if (description->file >= 0)
        close(description->file);
    description->file = -1;
}

static bool make_file(struct description *description)
{
    const struct writer *bytes = &description->bytes;
    description->file = memfd_create("dunlin-job", MFD_CLOEXEC);
    return description->file >= 0 &&
           write(description->file, bytes->bytes, bytes->length) == (ssize_t)bytes->length;
}

bool bootstrap_send_record(const struct bootstrap *bootstrap, const struct host_share *share, int socket)
{
    struct description *description = bootstrap->description;
    if (description->file < 0 && !make_file(description))
        return false;
    struct writer record = {0};
    put_number(&record, CONTROL_MAGIC);
    put_number(&record, CONTROL_VERSION);
    put_number(&record, bootstrap->rank);
    put_number(&record, bootstrap->is_oversubscribed);
    put_number(&record, description->is_first);

    ASSERT(share->wakeup_fd_count <= WAKEUP_FD_LIMIT);
    int files[BOOTSTRAP_RECORD_FIRST_WAKEUP_FD + WAKEUP_FD_LIMIT] = {
        [BOOTSTRAP_RECORD_DESCRIPTION] = description->file, [BOOTSTRAP_RECORD_MEMORY] = share->memory};
    memcpy(files + BOOTSTRAP_RECORD_FIRST_WAKEUP_FD, share->wakeup_fds, sizeof share->wakeup_fds);
    size_t length = (BOOTSTRAP_RECORD_FIRST_WAKEUP_FD + share->wakeup_fd_count) * sizeof(int);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof files)] = {0};
    struct iovec part = {record.bytes, record.length};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = CMSG_SPACE(length)};
    struct cmsghdr *rights = (struct cmsghdr *)control;
    *rights =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(length), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), files, length);
    bool is_sent = !record.failed && sendmsg(socket, &message, 0) >= 0;
    free(record.bytes);
    return is_sent;
}
