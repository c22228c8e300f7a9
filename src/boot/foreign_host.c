/* Every rank tries to listen on one abstract socket. The one that can is its host's leader, and the others
 * connect and leave a request. So "one host" means that the socket, and with it the memory, can be reached,
 * whatever the launcher thinks of hosts and containers. After a fence all requests are in: the leader answers
 * them without waiting for anybody, and the socket is gone before MPI_Init returns. */
#include "boot/foreign_host.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"
#include "boot/boot.h"
#include "boot/cpus.h"

#define HOST_KEY "dunlin.host"

enum { MASK_SETS = 16, NAME_LIMIT = 256, LISTEN_WAITS = 2000, LISTEN_WAIT_MICROSECONDS = 500 };

struct request {
    uint64_t password[2];
    cpu_set_t mask[MASK_SETS];
};

/* Comes with the descriptors: the memory, and then the bells. */
struct answer {
    int leader;
    int local_size;
    int bell_count;
    int is_crowded;
};

union enclosure {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int) * (1 + BELL_LIMIT))];
};

struct gathering {
    int socket;
    bool is_leader;
    int *followers; /* the leader's sockets to them */
    int follower_count;
    struct request request;
    struct answer answer;
};

static int fail_to_gather(void)
{
    return fail(MPI_ERR_OTHER, "cannot share memory with the other ranks of this host: %s", strerror(errno));
}

/* These two block. False with errno set. */
static bool send_all(int socket, const void *bytes, size_t length)
{
    for (ssize_t sent; length > 0; bytes = (const char *)bytes + sent, length -= sent)
        if ((sent = TEMP_FAILURE_RETRY(send(socket, bytes, length, MSG_NOSIGNAL))) < 0)
            return false;
    return true;
}

static bool receive_all(int socket, void *bytes, size_t length)
{
    errno = ECONNRESET;
    for (ssize_t received; length > 0; bytes = (char *)bytes + received, length -= received)
        if ((received = TEMP_FAILURE_RETRY(recv(socket, bytes, length, 0))) <= 0)
            return false;
    return true;
}

/* Any user can see a name on one host and take it on the next, so the password goes to our own user only. */
static bool is_own_user(int socket)
{
    struct ucred other;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other}) == 0 &&
           other.uid == geteuid();
}

static bool lead_or_follow(struct gathering *gathering, const struct sockaddr *name, socklen_t length)
{
    int socket = gathering->socket;
    gathering->is_leader = bind(socket, name, length) == 0;
    if (gathering->is_leader)
        return listen(socket, INT_MAX) == 0;
    /* A refusal means that the leader is between the two calls above. */
    for (int waits = 0; connect(socket, name, length) != 0; waits++) {
        if (errno != ECONNREFUSED || waits == LISTEN_WAITS)
            return false;
        usleep(LISTEN_WAIT_MICROSECONDS);
    }
    return is_own_user(socket) && fcntl(socket, F_SETFL, 0) == 0 &&
           send_all(socket, &gathering->request, sizeof gathering->request);
}

/* If a name is somebody else's, or its queue is full, the ranks that are left form a host under the next. */
static int take_place(struct gathering *gathering, const struct host_secret *secret)
{
    for (int attempt = 0; attempt < NAME_LIMIT; attempt++) {
        struct sockaddr_un name = {.sun_family = AF_UNIX};
        int length =
            snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "dunlin-%016" PRIx64 "%016" PRIx64 "-%d",
                     secret->name[0], secret->name[1], attempt);
        gathering->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (gathering->socket < 0)
            break;
        if (lead_or_follow(gathering, (struct sockaddr *)&name,
                           offsetof(struct sockaddr_un, sun_path) + 1 + length))
            return MPI_SUCCESS;
        close(gathering->socket);
        gathering->socket = -1;
    }
    return fail_to_gather();
}

static bool admit(struct gathering *gathering, int caller)
{
    struct request request;
    struct request *own = &gathering->request;
    if (recv(caller, &request, sizeof request, MSG_DONTWAIT) != sizeof request ||
        ((request.password[0] ^ own->password[0]) | (request.password[1] ^ own->password[1])) != 0 ||
        gathering->follower_count == boot.job->size - 1)
        return false;
    CPU_OR_S(sizeof own->mask, own->mask, own->mask, request.mask);
    gathering->followers[gathering->follower_count++] = caller;
    return true;
}

/* Waits for a receipt, as the kernel limits the descriptors in flight. */
static bool hand_out(const struct gathering *gathering, int follower)
{
    size_t length = sizeof(int) * (1 + boot.share.bell_count);
    union enclosure enclosure = {
        .header = {.cmsg_len = CMSG_LEN(length), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    int descriptors[1 + BELL_LIMIT] = {boot.share.memory};
    memcpy(descriptors + 1, boot.share.bells, sizeof boot.share.bells);
    memcpy(CMSG_DATA(&enclosure.header), descriptors, length);
    struct answer answer = gathering->answer;
    struct msghdr message = {.msg_iov = &(struct iovec){&answer, sizeof answer},
                             .msg_iovlen = 1,
                             .msg_control = &enclosure,
                             .msg_controllen = CMSG_SPACE(length)};
    return TEMP_FAILURE_RETRY(sendmsg(follower, &message, MSG_NOSIGNAL)) == sizeof answer &&
           receive_all(follower, &(char){0}, 1);
}

static int lead(struct gathering *gathering)
{
    gathering->followers = calloc(boot.job->size, sizeof(int));
    if (!gathering->followers)
        return fail_no_memory("the list of local ranks");
    for (int caller; (caller = accept4(gathering->socket, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        if (!admit(gathering, caller))
            close(caller);
    int local_size = gathering->follower_count + 1;
    if (errno != EAGAIN || !host_share_create(&boot.share, local_size))
        return fail_to_gather();
    int cpus =
        (int)minimum(CPU_COUNT_S(sizeof gathering->request.mask, gathering->request.mask), cpus_in_quota());
    gathering->answer = (struct answer){boot.rank, local_size, boot.share.bell_count, local_size > cpus};
    for (int index = 0; index < gathering->follower_count; index++)
        if (!hand_out(gathering, gathering->followers[index]))
            return fail_to_gather();
    return MPI_SUCCESS;
}

static int follow(struct gathering *gathering)
{
    struct answer *answer = &gathering->answer;
    union enclosure enclosure = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){answer, sizeof *answer},
                             .msg_iovlen = 1,
                             .msg_control = &enclosure,
                             .msg_controllen = sizeof enclosure};
    errno = ECONNRESET;
    if (TEMP_FAILURE_RETRY(recvmsg(gathering->socket, &message, MSG_CMSG_CLOEXEC)) != sizeof *answer)
        return fail_to_gather();
    errno = EMFILE;
    if (enclosure.header.cmsg_len != CMSG_LEN(sizeof(int) * (1 + answer->bell_count)) ||
        !send_all(gathering->socket, "", 1))
        return fail_to_gather();
    boot.share.bell_count = answer->bell_count;
    memcpy(&boot.share.memory, CMSG_DATA(&enclosure.header), sizeof(int));
    memcpy(boot.share.bells, CMSG_DATA(&enclosure.header) + sizeof(int), sizeof(int) * answer->bell_count);
    return MPI_SUCCESS;
}

static int look_up_hosts(const struct pmi *pmi, const struct gathering *gathering, int *hosts)
{
    int size = boot.job->size;
    for (int rank = 0; rank < size; rank++) {
        int error = pmi_get_bytes(pmi, rank, HOST_KEY, &hosts[rank], &(size_t){sizeof(int)});
        if (error)
            return error;
    }
    for (int index = 0; index < gathering->follower_count; index++)
        if (!send_all(gathering->followers[index], hosts, size * sizeof(int)))
            return fail_to_gather();
    return MPI_SUCCESS;
}

/* A host's number is its leader's rank. Only leaders ask the launcher, which would be slow to answer all. */
static int learn_hosts(const struct pmi *pmi, const struct gathering *gathering)
{
    int *hosts = boot.job->hosts = calloc(boot.job->size, sizeof(int));
    if (!hosts)
        return fail_no_memory("the list of hosts");
    int error = pmi_put_bytes(pmi, HOST_KEY, &gathering->answer.leader, sizeof(int));
    if (!error)
        error = pmi->fence();
    if (error)
        return error;
    if (gathering->is_leader)
        return look_up_hosts(pmi, gathering, hosts);
    return receive_all(gathering->socket, hosts, boot.job->size * sizeof(int)) ? MPI_SUCCESS
                                                                               : fail_to_gather();
}

int foreign_gather_host(const struct pmi *pmi, const struct host_secret *secret)
{
    struct gathering gathering = {.request.password = {secret->password[0], secret->password[1]}};
    if (sched_getaffinity(0, sizeof gathering.request.mask, gathering.request.mask) != 0)
        CPU_SET(0, gathering.request.mask);
    int error = take_place(&gathering, secret);
    if (error)
        return error;
    error = pmi->fence();
    if (!error)
        error = gathering.is_leader ? lead(&gathering) : follow(&gathering);
    if (!error && gathering.answer.local_size < boot.job->size)
        error = learn_hosts(pmi, &gathering);
    boot.is_crowded = gathering.answer.is_crowded;
    for (int index = 0; index < gathering.follower_count; index++)
        close(gathering.followers[index]);
    free(gathering.followers);
    close(gathering.socket);
    return error;
}
