/* Every rank tries to listen on one abstract socket. The one that can is its host's leader, and the others
 * connect and leave an application. So "one host" means that the socket, and with it the memory, can be
 * reached, whatever the launcher thinks of hosts and containers. After a fence all applications are in: the
 * leader answers them without waiting for anybody, and the socket is gone before MPI_Init returns. */
#include "boot/pmi_local_ranks.h"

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
#include "os/affinity.h"
#include "os/cpu_limits.h"

#define HOST_KEY "dunlin.host"

enum { NAME_ATTEMPTS = 256, LISTEN_WAITS = 2000, LISTEN_WAIT_MICROSECONDS = 500 };

struct application {
    uint64_t password[2];
    cpu_set_t mask[CPU_MASK_SETS]; /* the leader adds those of its followers to its own */
};

/* Comes with the descriptors: the memory, and then the wake-up descriptors. */
struct answer {
    int leader;
    int local_size;
    int wakeup_fd_count;
    int is_oversubscribed;
};

union enclosure {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int) * (1 + WAKEUP_FD_LIMIT))];
};

struct gathering {
    int socket;
    bool is_leader;
    int *followers; /* the leader's sockets to them */
    int follower_count;
    struct application application;
    struct answer answer;
};

static int fail_to_gather(void)
{
    return fail(MPI_ERR_OTHER, "cannot share memory with the other ranks of this host: %s", strerror(errno));
}

/* These two block. False with errno set. */
static bool send_all(int socket, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t sent =
            TEMP_FAILURE_RETRY(send(socket, (const char *)bytes + done, length - done, MSG_NOSIGNAL));
        if (sent < 0)
            return false;
        done += sent;
    }
    return true;
}

static bool receive_all(int socket, void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t received = TEMP_FAILURE_RETRY(recv(socket, (char *)bytes + done, length - done, 0));
        if (received == 0)
            errno = ECONNRESET;
        if (received <= 0)
            return false;
        done += received;
    }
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
           send_all(socket, &gathering->application, sizeof gathering->application);
}

/* If a name is somebody else's, or its queue is full, the ranks that are left form a host under the next. */
static int take_place(struct gathering *gathering, const struct host_secret *secret)
{
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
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

/* Takes the same time wherever they differ. */
static bool passwords_match(const uint64_t one[2], const uint64_t other[2])
{
    return ((one[0] ^ other[0]) | (one[1] ^ other[1])) == 0;
}

/* Its frame stays apart from that of the caller, which holds an application too. */
static NEVER_INLINE bool admit(struct gathering *gathering, int caller)
{
    struct application application;
    struct application *own = &gathering->application;
    if (recv(caller, &application, sizeof application, MSG_DONTWAIT) != sizeof application ||
        !passwords_match(application.password, own->password) ||
        gathering->follower_count == boot.job->size - 1)
        return false;
    CPU_OR_S(sizeof own->mask, own->mask, own->mask, application.mask);
    gathering->followers[gathering->follower_count++] = caller;
    return true;
}

/* Waits for a receipt, as the kernel limits the descriptors in flight. */
static bool hand_out(const struct gathering *gathering, int follower)
{
    size_t length = sizeof(int) * (1 + boot.share.wakeup_fd_count);
    union enclosure enclosure = {
        .header = {.cmsg_len = CMSG_LEN(length), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    int descriptors[1 + WAKEUP_FD_LIMIT] = {boot.share.memory};
    memcpy(descriptors + 1, boot.share.wakeup_fds, sizeof boot.share.wakeup_fds);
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
    const struct application *all = &gathering->application;
    int cpus = (int)minimum(CPU_COUNT_S(sizeof all->mask, all->mask), cpus_in_quota());
    gathering->answer = (struct answer){.leader = boot.rank,
                                        .local_size = local_size,
                                        .wakeup_fd_count = boot.share.wakeup_fd_count,
                                        .is_oversubscribed = local_size > cpus};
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
    errno = ECONNRESET; /* the cause of a short answer */
    if (TEMP_FAILURE_RETRY(recvmsg(gathering->socket, &message, MSG_CMSG_CLOEXEC)) != sizeof *answer)
        return fail_to_gather();
    errno = EMFILE; /* the kernel drops the descriptors that this process has no room for */
    if (enclosure.header.cmsg_len != CMSG_LEN(sizeof(int) * (1 + answer->wakeup_fd_count)) ||
        !send_all(gathering->socket, "", 1))
        return fail_to_gather();
    boot.share.wakeup_fd_count = answer->wakeup_fd_count;
    memcpy(&boot.share.memory, CMSG_DATA(&enclosure.header), sizeof(int));
    memcpy(boot.share.wakeup_fds, CMSG_DATA(&enclosure.header) + sizeof(int),
           sizeof(int) * answer->wakeup_fd_count);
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
    int *hosts = calloc(boot.job->size, sizeof(int));
    if (!hosts)
        return fail_no_memory("the list of hosts");
    boot.job->hosts = hosts;
    int error = pmi_put_bytes(pmi, HOST_KEY, &gathering->answer.leader, sizeof(int));
    if (!error)
        error = pmi->fence();
    if (error)
        return error;
    if (gathering->is_leader)
        return look_up_hosts(pmi, gathering, hosts);
    if (!receive_all(gathering->socket, hosts, boot.job->size * sizeof(int)))
        return fail_to_gather();
    return MPI_SUCCESS;
}

/* The kernel releases a lock on a byte of the shared memory when its holder ends. A child does not inherit
 * it, and it shows through any namespace. Byte 0 is the heap's. */
static struct flock life_lock(int rank)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = 1 + (off_t)rank, .l_len = 1};
}

bool pmi_bootstrap_has_ended(int rank)
{
    struct flock lock = life_lock(rank);
    return fcntl(boot.share.memory, F_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

/* No rank goes on before all hold their locks, so one that lacks its lock later has ended. */
static int mark_life(const struct gathering *gathering)
{
    struct flock lock = life_lock(boot.rank);
    char word = 0;
    bool is_marked = fcntl(boot.share.memory, F_SETLK, &lock) == 0;
    if (!gathering->is_leader)
        is_marked =
            is_marked && send_all(gathering->socket, &word, 1) && receive_all(gathering->socket, &word, 1);
    for (int index = 0; is_marked && index < gathering->follower_count; index++)
        is_marked = receive_all(gathering->followers[index], &word, 1);
    for (int index = 0; is_marked && index < gathering->follower_count; index++)
        is_marked = send_all(gathering->followers[index], &word, 1);
    return is_marked ? MPI_SUCCESS : fail_to_gather();
}

int pmi_bootstrap_gather_host(const struct pmi *pmi, const struct host_secret *secret, bool marks_life)
{
    struct gathering gathering = {.application.password = {secret->password[0], secret->password[1]}};
    if (!affinity_get(gathering.application.mask, LENGTH_OF(gathering.application.mask)))
        CPU_SET(0, gathering.application.mask);
    int error = take_place(&gathering, secret);
    if (error)
        return error;
    error = pmi->fence();
    if (!error)
        error = gathering.is_leader ? lead(&gathering) : follow(&gathering);
    if (!error && marks_life)
        error = mark_life(&gathering);
    if (!error && gathering.answer.local_size < boot.job->size)
        error = learn_hosts(pmi, &gathering);
    boot.is_oversubscribed = gathering.answer.is_oversubscribed;
    for (int index = 0; index < gathering.follower_count; index++)
        close(gathering.followers[index]);
    free(gathering.followers);
    close(gathering.socket);
    return error;
}
