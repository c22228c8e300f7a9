/* The PMI-1 client. Each request is a line of "key=value" words, and gets one such line in reply. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "boot/pmi.h"
#include "boot/slurm_step.h"
#include "os/clock.h"

enum { LINE_LIMIT = 2 * PMI_TEXT_LIMIT, ABORT_WAIT_MILLISECONDS = 1000 };

static struct {
    int socket;
    int rank;
    char store[PMI_TEXT_LIMIT / 2];
    char reply[LINE_LIMIT];
} client;

/* False if the latest reply lacks the key, or its value does not fit. */
static bool reply_text(const char *key, char *text, size_t capacity)
{
    size_t key_length = strlen(key);
    for (const char *word = client.reply; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        if (strncmp(word, key, key_length) == 0 && word[key_length] == '=') {
            int value_length = (int)(length - key_length - 1);
            return (size_t)snprintf(text, capacity, "%.*s", value_length, word + key_length + 1) < capacity;
        }
        word += length;
    }
    return false;
}

static int reply_number(const char *key, int otherwise)
{
    char text[16];
    char *end;
    if (!reply_text(key, text, sizeof text))
        return otherwise;
    long value = strtol(text, &end, 10);
    return end != text && !*end && value >= INT_MIN && value <= INT_MAX ? (int)value : otherwise;
}

static int fail_lost(void)
{
    return fail(MPI_ERR_OTHER, "lost the launcher's PMI connection: %s",
                errno ? strerror(errno) : "it was closed");
}

/* Whether to repeat a call that failed. The launcher may have made the socket nonblocking. */
static bool await_retry(short events)
{
    if (errno == EAGAIN)
        return TEMP_FAILURE_RETRY(poll(&(struct pollfd){client.socket, events, 0}, 1, -1)) > 0;
    return errno == EINTR;
}

static int send_line(const char *line)
{
    while (*line) {
        ssize_t sent = send(client.socket, line, strlen(line), MSG_NOSIGNAL);
        if (sent < 0 && !await_retry(POLLOUT))
            return fail_lost();
        line += maximum(sent, 0);
    }
    return MPI_SUCCESS;
}

/* Nothing follows a reply, so reading beyond its end takes nothing from the next. */
static int receive_line(void)
{
    size_t length = 0;
    char *end;
    while (!(end = memchr(client.reply, '\n', length))) {
        if (length == sizeof client.reply)
            return fail(MPI_ERR_OTHER, "the launcher sent a PMI reply of more than %zu bytes", length);
        errno = 0;
        ssize_t received = recv(client.socket, client.reply + length, sizeof client.reply - length, 0);
        if (received <= 0 && !await_retry(POLLIN))
            return fail_lost();
        length += maximum(received, 0);
    }
    *end = '\0';
    return MPI_SUCCESS;
}

/* Leaves the reply to a request, whose command must be the one expected, in `client`. */
static int receive_reply(const char *request, const char *expected)
{
    int error = receive_line();
    if (error)
        return error;
    char command[32];
    if (!reply_text("cmd", command, sizeof command) || strcmp(command, expected) != 0 ||
        reply_number("rc", 0) != 0)
        return fail(MPI_ERR_OTHER, "the launcher answered the PMI request \"%.*s\" with \"%.200s\"",
                    (int)strcspn(request, " \n"), request, client.reply);
    return MPI_SUCCESS;
}

PRINTF_LIKE(2) static int send_request(const char *expected, const char *format, ...)
{
    char line[LINE_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    int error = send_line(line);
    return error ? error : receive_reply(line, expected);
}

static int require_text(const char *key, char *text, size_t capacity)
{
    if (!reply_text(key, text, capacity))
        return fail(MPI_ERR_OTHER, "the launcher's PMI reply \"%.200s\" has no usable %s", client.reply, key);
    return MPI_SUCCESS;
}

static int open_client(struct pmi_task *task)
{
    client.socket = pmi_variable("PMI_FD");
    client.rank = pmi_variable("PMI_RANK");
    task->rank = client.rank;
    task->size = pmi_variable("PMI_SIZE");
    if (fcntl(client.socket, F_SETFD, FD_CLOEXEC) != 0)
        return fail_lost();
    /* Slurm takes this line in these exact words only. */
    int error = send_request("response_to_init", "cmd=init pmi_version=1 pmi_subversion=1\n");
    if (!error)
        error = send_request("appnum", "cmd=get_appnum\n");
    if (error)
        return error;
    task->app_number = reply_number("appnum", -1);
    error = send_request("universe_size", "cmd=get_universe_size\n");
    if (error)
        return error;
    task->universe_size = reply_number("size", -1);
    error = send_request("my_kvsname", "cmd=get_my_kvsname\n");
    if (!error)
        error = require_text("kvsname", client.store, sizeof client.store);
    task->outlives_others = !error && slurm_is_step(client.store);
    return error;
}

static int put(const char *key, const char *text)
{
    return send_request("put_result", "cmd=put kvsname=%s key=%s.%d value=%s\n", client.store, key,
                        client.rank, text);
}

/* False if no reply arrives within a second. Signals do not shorten the wait. */
static bool await_reply(void)
{
    struct pollfd socket = {client.socket, POLLIN, 0};
    int64_t end = clock_now() + SECOND;
    int ready;
    do
        ready = poll(&socket, 1, (int)maximum((end - clock_now()) / MILLISECOND, 0));
    while (ready < 0 && errno == EINTR);
    return ready != 0;
}

/* Slurm's barrier waits for ever for a task that has ended. A task may also have ended because the barrier is
 * over, so this one's reply gets another second. */
static int await_tasks_of_slurm(void)
{
    for (int64_t seconds = 1; !await_reply(); seconds++) {
        int error = slurm_check_tasks(client.store, seconds);
        if (error)
            return await_reply() ? MPI_SUCCESS : error;
    }
    return MPI_SUCCESS;
}

static int fence(void)
{
    static const char request[] = "cmd=barrier_in\n";
    int error = send_line(request);
    if (!error && slurm_is_step(client.store))
        error = await_tasks_of_slurm();
    return error ? error : receive_reply(request, "barrier_out");
}

static int get(int rank, const char *key, char text[PMI_TEXT_LIMIT])
{
    int error = send_request("get_result", "cmd=get kvsname=%s key=%s.%d\n", client.store, key, rank);
    return error ? error : require_text("value", text, PMI_TEXT_LIMIT);
}

/* Hydra ends the job without draining the ranks' output pipes. No event signals an empty pipe, so this
 * polls. */
static void await_drained(int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISFIFO(status.st_mode))
        return;
    for (int waited = 0; waited < ABORT_WAIT_MILLISECONDS; waited++) {
        int unread = 0;
        if (ioctl(descriptor, FIONREAD, &unread) != 0 || unread == 0)
            return;
        poll(NULL, 0, 1);
    }
}

/* The request has no reply. The short wait lets the launcher act on it before it sees this process exit. */
static void abort_job(int code)
{
    char line[64];
    await_drained(STDOUT_FILENO);
    await_drained(STDERR_FILENO);
    snprintf(line, sizeof line, "cmd=abort exitcode=%d\n", code);
    if (send_line(line) == MPI_SUCCESS)
        poll(&(struct pollfd){client.socket, POLLIN, 0}, 1, ABORT_WAIT_MILLISECONDS);
}

static void close_client(void)
{
    send_request("finalize_ack", "cmd=finalize\n");
}

const struct pmi pmi1_client = {open_client, put, fence, get, abort_job, close_client};
