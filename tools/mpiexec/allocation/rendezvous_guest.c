#include "mpiexec/allocation/rendezvous_guest.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/settings.h"
#include "mpiexec/common/process.h"
#include "mpiexec/common/signals.h"
#include "mpiexec/link/agent_link.h"
#include "os/start_failure.h"

enum { NO_VERDICT = -1 };

static struct {
    const struct rendezvous *rendezvous;
    const char *id;
    const char *own_name;
    struct callback callback;
    int socket; /* while the callback has it */
    struct agent_link link;
    pid_t agent; /* 0 unless one runs */
    int status;
    char *message;
} guest;

/* Frees the reason. */
static void report_agent_end(char *reason)
{
    struct writer *writer = &guest.link.outgoing.writer;
    size_t start = frame_begin(writer, FRAME_HOST_LOST, HEAD);
    put_text(writer, reason);
    frame_end(writer, start);
    free(reason);
}

static void start_agent(struct reader *fields)
{
    char *option = format_text(AGENT_OPTION "=%d", AGENT_VERSION);
    char *invitation = format_text("%s", get_text(fields));
    int input = process_input_of(get_text(fields));
    pid_t pid = process_start(&(struct process_spec){.program = "/proc/self/exe",
                                                     .words = (char *[]){"mpiexec", option, invitation, NULL},
                                                     .environment = environ,
                                                     .streams = {input, STDOUT_FILENO, STDERR_FILENO},
                                                     .control = -1,
                                                     .pmi = -1});
    if (pid < 0)
        report_agent_end(format_text("cannot start its agent: %s", describe_failure_to_start(errno)));
    guest.agent = (pid_t)maximum(pid, 0);
    close(input);
    free(invitation);
    free(option);
}

static void handle_frame(struct frame *frame)
{
    if (frame->kind == FRAME_INVITATION) {
        start_agent(&frame->fields);
    } else if (frame->kind == FRAME_VERDICT) {
        guest.status = get_number(&frame->fields, 0, UINT8_MAX);
        guest.message = copy_unless_empty(get_text(&frame->fields));
    }
}

static void on_connected(struct callback *callback, int socket)
{
    const struct rendezvous *rendezvous = guest.rendezvous;
    require(keepalive_enable(socket), "watch the connection to the first mpiexec");
    char *problem = agent_link_connect_back(&guest.link, callback, socket, true);
    if (problem)
        quit(STATUS_FAILURE, "cannot talk to the first mpiexec: %s", problem);
    struct writer *writer = &guest.link.outgoing.writer;
    size_t start = frame_begin(writer, FRAME_ARRIVAL, HEAD);
    put_text(writer, guest.id);
    put_number(writer, rendezvous->index);
    put_number(writer, rendezvous->count);
    put_number(writer, settings.encrypt);
    put_wide(writer, rendezvous->programs);
    put_text(writer, guest.own_name);
    frame_end(writer, start);
}

void rendezvous_guest_open(const struct rendezvous *rendezvous, const char *id, const char *own_name)
{
    guest.rendezvous = rendezvous;
    guest.id = id;
    guest.own_name = own_name;
    guest.callback.connected = on_connected;
    guest.status = NO_VERDICT;
    agent_link_open(&guest.link, handle_frame);
}

void rendezvous_guest_close(void)
{
    callback_close(&guest.callback);
    agent_link_close(&guest.link);
    agent_link_open(&guest.link, handle_frame);
}

void rendezvous_guest_dial(const struct sockaddr *address, socklen_t length)
{
    rendezvous_guest_close();
    guest.socket = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (guest.socket >= 0 && (connect(guest.socket, address, length) == 0 || errno == EINPROGRESS)) {
        callback_meet(&guest.callback, guest.rendezvous->secret, guest.socket, false);
        return;
    }
    guest.callback.cause = errno;
    if (guest.socket >= 0)
        close(guest.socket);
}

bool rendezvous_guest_is_admitted(void)
{
    return guest.link.is_connected;
}

bool rendezvous_guest_is_connected(void)
{
    struct sockaddr_storage peer;
    if (callback_is_connecting(&guest.callback))
        return getpeername(guest.socket, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0;
    return guest.link.is_connected && !agent_link_has_ended(&guest.link);
}

static void obey_verdict(void)
{
    if (guest.status == NO_VERDICT || guest.agent)
        return;
    if (guest.message)
        quit(guest.status, "%s", guest.message);
    _exit(guest.status);
}

int rendezvous_guest_progress(void)
{
    const struct rendezvous *rendezvous = guest.rendezvous;
    if (guest.callback.cause == EACCES)
        quit(STATUS_USAGE, "the mpiexec at %s, port %d, has another secret; give all the same --secret-file",
             rendezvous->host, rendezvous->port);
    if (guest.callback.cause == EPROTO)
        quit(STATUS_USAGE, "what answers at %s, port %d, is not an mpiexec of this version of Dunlin",
             rendezvous->host, rendezvous->port);
    agent_link_flush(&guest.link);
    obey_verdict();
    return guest.callback.cause;
}

static bool spares_none(pid_t pid)
{
    (void)pid;
    return false;
}

/* In a container this is often process 1, which inherits every orphan. */
static void reap(void)
{
    int wait_status;
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
        if (pid != guest.agent)
            continue;
        guest.agent = 0;
        if (wait_status != 0)
            process_kill_descendants(spares_none);
        char *end = process_describe_end(wait_status, &(int){0});
        report_agent_end(format_text("its agent %s", end));
        free(end);
    }
}

static void handle_signal(int number)
{
    if (number == SIGCHLD) {
        reap();
        return;
    }
    struct writer *writer = &guest.link.outgoing.writer;
    size_t start = frame_begin(writer, FRAME_SIGNALLED, HEAD);
    put_number(writer, number);
    frame_end(writer, start);
}

void rendezvous_guest_serve(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    loop_open(signals_from_schedulers() | signal_bit(SIGCHLD), handle_signal);
    while (guest.status != NO_VERDICT || !agent_link_has_ended(&guest.link)) {
        rendezvous_guest_progress();
        loop_turn(FOREVER);
    }
    process_kill_descendants(spares_none);
    char *problem = agent_link_encryption_failure(&guest.link);
    quit(STATUS_FAILURE, "lost the first mpiexec at %s: %s", guest.rendezvous->host,
         problem ? problem : "it has ended, or did not answer within DUNLIN_LINK_TIMEOUT");
}
