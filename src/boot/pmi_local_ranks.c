/* Every rank tries to bind the same abstract socket. The one that succeeds is its host's leader, and the
 * others connect and send a join request. So a host is the set of ranks that can reach the socket, and thus
 * share memory, whatever the launcher says about hosts and containers. After a fence all requests are queued,
 * so the leader answers them without blocking. The socket is closed before MPI_Init returns. */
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

struct join_request {
    struct token password;
    cpu_set_t mask[CPU_MASK_SETS]; /* the leader adds those of its followers to its own */
};

/* Comes with the descriptors: the memory, and then the wake-up descriptors. */
struct answer {
    int leader;
    int local_size;
    int wakeup_fd_count;
    int is_oversubscribed;
};

union descriptor_buffer {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int) * (1 + WAKEUP_FD_LIMIT))];
};

struct host_group {
    int socket;
    bool is_leader;
    int *followers; /* the leader's sockets to them */
    int follower_count;
    struct join_request request;
    struct answer answer;
};

static int fail_to_share(void)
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

/* Another user could see the name on one host and bind it on the next, so the password is sent only to a
 * process of the same user. */
static bool is_own_user(int socket)
{
    struct ucred other;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other}) == 0 &&
           other.uid == geteuid();
}

static bool lead_or_follow(struct host_group *group, const struct sockaddr *name, socklen_t length)
{
    int socket = group->socket;
    group->is_leader = bind(socket, name, length) == 0;
    if (group->is_leader)
        return listen(socket, INT_MAX) == 0;
    /* A refusal means that the leader is between the two calls above. */
    for (int waits = 0; connect(socket, name, length) != 0; waits++) {
        if (errno != ECONNREFUSED || waits == LISTEN_WAITS)
            return false;
        usleep(LISTEN_WAIT_MICROSECONDS);
    }
    return is_own_user(socket) && fcntl(socket, F_SETFL, 0) == 0 &&
           send_all(socket, &group->request, sizeof group->request);
}

/* If another user has bound the name, or its backlog is full, the remaining ranks form a host under the next
 * name. */
static int elect_leader(struct host_group *group, const struct host_secret *secret)
{
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        struct sockaddr_un name = {.sun_family = AF_UNIX};
        int length =
            snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "dunlin-%016" PRIx64 "%016" PRIx64 "-%d",
                     secret->name[0], secret->name[1], attempt);
        group->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (group->socket < 0)
            break;
        if (lead_or_follow(group, (struct sockaddr *)&name,
                           offsetof(struct sockaddr_un, sun_path) + 1 + length))
            return MPI_SUCCESS;
        close(group->socket);
        group->socket = -1;
    }
    return fail_to_share();
}

/* Not inlined, so that its large request is not on the stack for the rest of the caller. */
static NEVER_INLINE bool accept_follower(struct host_group *group, int client)
{
    struct join_request request;
    struct join_request *own = &group->request;
    if (recv(client, &request, sizeof request, MSG_DONTWAIT) != sizeof request ||
        !tokens_are_equal(request.password, own->password) || group->follower_count == boot.job->size - 1)
        return false;
    CPU_OR_S(sizeof own->mask, own->mask, own->mask, request.mask);
    group->followers[group->follower_count++] = client;
    return true;
}

/* Waits for an acknowledgement, since the kernel limits the number of descriptors in flight. */
static bool send_descriptors(const struct host_group *group, int follower)
{
    size_t length = sizeof(int) * (1 + boot.share.wakeup_fd_count);
    union descriptor_buffer descriptor_buffer = {
        .header = {.cmsg_len = CMSG_LEN(length), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    int descriptors[1 + WAKEUP_FD_LIMIT] = {boot.share.memory};
    memcpy(descriptors + 1, boot.share.wakeup_fds, sizeof boot.share.wakeup_fds);
    memcpy(CMSG_DATA(&descriptor_buffer.header), descriptors, length);
    struct answer answer = group->answer;
    struct msghdr message = {.msg_iov = &(struct iovec){&answer, sizeof answer},
                             .msg_iovlen = 1,
                             .msg_control = &descriptor_buffer,
                             .msg_controllen = CMSG_SPACE(length)};
    return TEMP_FAILURE_RETRY(sendmsg(follower, &message, MSG_NOSIGNAL)) == sizeof answer &&
           receive_all(follower, &(char){0}, 1);
}

static int lead(struct host_group *group)
{
    group->followers = calloc(boot.job->size, sizeof(int));
    if (!group->followers)
        return fail_no_memory("the list of local ranks");
    for (int client; (client = accept4(group->socket, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        if (!accept_follower(group, client))
            close(client);
    int local_size = group->follower_count + 1;
    if (errno != EAGAIN || !host_share_create(&boot.share, local_size))
        return fail_to_share();
    const struct join_request *all = &group->request;
    int cpus = (int)minimum(CPU_COUNT_S(sizeof all->mask, all->mask), cpus_in_quota());
    group->answer = (struct answer){.leader = boot.rank,
                                    .local_size = local_size,
                                    .wakeup_fd_count = boot.share.wakeup_fd_count,
                                    .is_oversubscribed = local_size > cpus};
    for (int index = 0; index < group->follower_count; index++)
        if (!send_descriptors(group, group->followers[index]))
            return fail_to_share();
    return MPI_SUCCESS;
}

static int follow(struct host_group *group)
{
    struct answer *answer = &group->answer;
    union descriptor_buffer descriptor_buffer = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){answer, sizeof *answer},
                             .msg_iovlen = 1,
                             .msg_control = &descriptor_buffer,
                             .msg_controllen = sizeof descriptor_buffer};
    errno = ECONNRESET; /* the cause of a short answer */
    if (TEMP_FAILURE_RETRY(recvmsg(group->socket, &message, MSG_CMSG_CLOEXEC)) != sizeof *answer)
        return fail_to_share();
    errno = EMFILE; /* the kernel drops the descriptors that this process has no room for */
    if (descriptor_buffer.header.cmsg_len != CMSG_LEN(sizeof(int) * (1 + answer->wakeup_fd_count)) ||
        !send_all(group->socket, "", 1))
        return fail_to_share();
    boot.share.wakeup_fd_count = answer->wakeup_fd_count;
    memcpy(&boot.share.memory, CMSG_DATA(&descriptor_buffer.header), sizeof(int));
    memcpy(boot.share.wakeup_fds, CMSG_DATA(&descriptor_buffer.header) + sizeof(int),
           sizeof(int) * answer->wakeup_fd_count);
    return MPI_SUCCESS;
}

static int look_up_hosts(const struct pmi *pmi, const struct host_group *group, int *hosts)
{
    int size = boot.job->size;
    for (int rank = 0; rank < size; rank++) {
        int error = pmi_get_bytes(pmi, rank, HOST_KEY, &hosts[rank], &(size_t){sizeof(int)});
        if (error)
            return error;
    }
    for (int index = 0; index < group->follower_count; index++)
        if (!send_all(group->followers[index], hosts, size * sizeof(int)))
            return fail_to_share();
    return MPI_SUCCESS;
}

/* A host's number is its leader's rank. Only leaders ask the launcher, which would be slow to answer all. */
static int learn_hosts(const struct pmi *pmi, const struct host_group *group)
{
    int *hosts = calloc(boot.job->size, sizeof(int));
    if (!hosts)
        return fail_no_memory("the list of hosts");
    boot.job->hosts = hosts;
    int error = pmi_put_bytes(pmi, HOST_KEY, &group->answer.leader, sizeof(int));
    if (!error)
        error = pmi->fence();
    if (error)
        return error;
    if (group->is_leader)
        return look_up_hosts(pmi, group, hosts);
    if (!receive_all(group->socket, hosts, boot.job->size * sizeof(int)))
        return fail_to_share();
    return MPI_SUCCESS;
}

/* Each rank locks one byte of the shared memory, and the kernel releases that lock when the rank ends. Locks
 * are not inherited by children, and are visible across namespaces. Byte 0 is the heap's. */
static struct flock liveness_lock(int rank)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = 1 + (off_t)rank, .l_len = 1};
}

bool pmi_bootstrap_has_ended(int rank)
{
    struct flock lock = liveness_lock(rank);
    return fcntl(boot.share.memory, F_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

/* Takes the lock, and then runs a barrier on the host, so a rank that lacks its lock later has ended. */
static int take_liveness_lock(const struct host_group *group)
{
    struct flock lock = liveness_lock(boot.rank);
    char word = 0;
    bool is_locked = fcntl(boot.share.memory, F_SETLK, &lock) == 0;
    if (!group->is_leader)
        is_locked = is_locked && send_all(group->socket, &word, 1) && receive_all(group->socket, &word, 1);
    for (int index = 0; is_locked && index < group->follower_count; index++)
        is_locked = receive_all(group->followers[index], &word, 1);
    for (int index = 0; is_locked && index < group->follower_count; index++)
        is_locked = send_all(group->followers[index], &word, 1);
    return is_locked ? MPI_SUCCESS : fail_to_share();
}

int pmi_find_local_ranks(const struct pmi *pmi, const struct host_secret *secret, bool tracks_liveness)
{
    struct host_group group = {.request.password = secret->password};
    if (!affinity_get(group.request.mask, LENGTH_OF(group.request.mask)))
        CPU_SET(0, group.request.mask);
    int error = elect_leader(&group, secret);
    if (error)
        return error;
    error = pmi->fence();
    if (!error)
        error = group.is_leader ? lead(&group) : follow(&group);
    if (!error && tracks_liveness)
        error = take_liveness_lock(&group);
    if (!error && group.answer.local_size < boot.job->size)
        error = learn_hosts(pmi, &group);
    boot.is_oversubscribed = group.answer.is_oversubscribed;
    for (int index = 0; index < group.follower_count; index++)
        close(group.followers[index]);
    free(group.followers);
    close(group.socket);
    return error;
}
