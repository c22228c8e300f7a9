#include "mpiexec/link/process_state.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { NAME_LIMIT = 48 };

/* If this fails, messages carry no pid, and the rank's memory is not sampled. */
void process_state_prepare(int socket)
{
    setsockopt(socket, SOL_SOCKET, SO_PASSCRED, &(int){true}, sizeof(int));
}

ssize_t process_state_receive(int socket, void *message, size_t capacity, struct vitals *vitals)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct iovec part = {message, capacity};
    struct msghdr header = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    ssize_t length = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
    if (length <= 0)
        return length;
    struct reader fields = reader_of(message, length);
    int kind = get_number(&fields, 0, INT32_MAX);
    const struct cmsghdr *extra = CMSG_FIRSTHDR(&header);
    if (kind == CONTROL_LEFT)
        *vitals = (struct vitals){0};
    if (kind != CONTROL_SAMPLE_ADDRESSES || !extra || extra->cmsg_type != SCM_CREDENTIALS)
        return length;
    struct ucred sender;
    memcpy(&sender, CMSG_DATA(extra), sizeof sender);
    vitals->pid = sender.pid;
    for (int vital = 0; vital < VITALS; vital++)
        vitals->addresses[vital] = get_wide(&fields);
    return length;
}

static char state_of(pid_t pid)
{
    char text[KIB];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    text[maximum(read(file, text, sizeof text - 1), 0)] = '\0';
    close(file);
    const char *end_of_name = strrchr(text, ')');
    return end_of_name && end_of_name[1] ? end_of_name[2] : '\0';
}

static int64_t cpu_time_of(pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    bool is_known = pid && clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0;
    return is_known ? time.tv_sec * SECOND + time.tv_nsec : 0;
}

/* Leaves the buffer unchanged if the read is not permitted. */
static void read_memory(const struct vitals *vitals, uint64_t address, void *bytes, size_t length)
{
    struct iovec local = {bytes, length};
    struct iovec remote = {(void *)(uintptr_t)address, length};
    if (vitals->pid)
        process_vm_readv(vitals->pid, &local, 1, &remote, 1, 0);
}

static uint64_t read_vital(const struct vitals *vitals, enum vital vital)
{
    uint64_t value = 0;
    read_memory(vitals, vitals->addresses[vital], &value,
                vital == SAMPLE_IS_WAITING ? sizeof(bool) : sizeof value);
    return value;
}

/* The pointer is thread-local, so it may be garbage once its thread has ended. */
static void put_function(struct writer *writer, const struct vitals *vitals)
{
    char name[NAME_LIMIT + 1] = "";
    read_memory(vitals, read_vital(vitals, SAMPLE_FUNCTION), name, NAME_LIMIT);
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || name[length] == '_')
        length++;
    put_text(writer, starts_with(name, "MPI") && !name[length] ? name : NULL);
}

void process_state_put(struct writer *writer, pid_t pid, const struct vitals *vitals)
{
    if (vitals->pid)
        pid = vitals->pid;
    put_number(writer, pid);
    put_number(writer, state_of(pid));
    put_wide(writer, clock_now());
    put_wide(writer, cpu_time_of(pid));
    put_wide(writer, read_vital(vitals, SAMPLE_SENT) + read_vital(vitals, SAMPLE_RECEIVED));
    put_number(writer, read_vital(vitals, SAMPLE_IS_WAITING) != 0);
    put_function(writer, vitals);
}
