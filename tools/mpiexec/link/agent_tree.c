#include "mpiexec/link/agent_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/list.h"
#include "base/settings.h"
#include "mpiexec/common/process.h"
#include "mpiexec/link/agent_link.h"
#include "os/start_failure.h"

#define EXIT_TIMEOUT (5 * SECOND)

enum {
    ERROR_OUTPUT_LIMIT = 600,
    SILENT_HEARTBEATS = 3, /* two heartbeats of a healthy agent can be nearly this far apart */
    UNANSWERED_PROBE_LIMIT = 2,
};

/* A child agent. The struct exists until the process that started the agent has been reaped. */
struct branch {
    struct link link;
    int host;
    char *name;
    enum launcher launcher;
    pid_t pid;
    char *program;
    struct callback callback;
    struct agent_link agent_link;
    struct watch errors;
    struct queue error_output; /* the tail of the process's standard error */
    int64_t deadline;          /* for killing it */
    pid_t probe;               /* 0 unless one runs */
    int64_t probed_silence;    /* the link's silence when the latest probe began */
    int unanswered_probes;
    bool is_unreachable;
    char *problem; /* why its link could not be encrypted */
};

static struct list branches;
static struct branch **routes; /* by host */
static int route_count;
static void (*pass_frame_up)(struct frame *frame);

void tree_open(void (*pass_up)(struct frame *frame))
{
    pass_frame_up = pass_up;
}

static void set_route(int host, struct branch *branch)
{
    while (route_count <= host)
        routes = grow(routes, route_count++, sizeof(struct branch *));
    routes[host] = branch;
}

/* Ends the one frame in the writer, passes it up, and frees the writer. */
static void report(struct writer *writer)
{
    frame_end(writer, 0);
    struct reader stream = reader_of(writer->bytes, writer->length);
    struct frame frame;
    if (frame_next(&stream, &frame))
        pass_frame_up(&frame);
    free(writer->bytes);
}

static void report_lost(int host, char *reason)
{
    struct writer writer = {0};
    frame_begin(&writer, FRAME_HOST_LOST, host);
    put_text(&writer, reason);
    report(&writer);
    free(reason);
}

static void report_silent(const struct branch *branch)
{
    struct writer writer = {0};
    frame_begin(&writer, FRAME_HOST_SILENT, branch->host);
    put_wide(&writer, branch->agent_link.silence);
    put_number(&writer, !branch->agent_link.awaits_greeting);
    report(&writer);
}

static void read_errors(struct watch *watch)
{
    struct queue *error_output = &CONTAINER_OF(watch, struct branch, errors)->error_output;
    char text[CHUNK_LIMIT];
    ssize_t length = read(watch->descriptor, text, sizeof text);
    if (length == 0)
        watch_close(watch);
    for (ssize_t i = 0; i < length; i++)
        if (text[i] != '\r')
            put_raw(&error_output->writer, (unsigned char)text[i] < ' ' ? " " : &text[i], 1);
    queue_drop(error_output, maximum((int64_t)queue_contents(error_output).left - ERROR_OUTPUT_LIMIT, 0));
}

static void connect_branch(struct branch *branch, int descriptor)
{
    agent_link_connect(&branch->agent_link, descriptor, fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
}

static void on_connected(struct callback *callback, int socket)
{
    struct branch *branch = CONTAINER_OF(callback, struct branch, callback);
    branch->problem = agent_link_connect_back(&branch->agent_link, callback, socket, false);
}

static struct branch *add_branch(int host, const char *program)
{
    struct branch *branch = allocate(1, sizeof *branch);
    *branch = (struct branch){
        .host = host, .callback.connected = on_connected, .errors.descriptor = -1, .deadline = FOREVER};
    branch->program = format_text("%s", program);
    agent_link_open(&branch->agent_link, pass_frame_up);
    branch->agent_link.awaits_greeting = host != LOCAL_HOST;
    list_append(&branches, &branch->link);
    set_route(host, branch);
    return branch;
}

/* Frees the reason. */
static void remove_branch(struct branch *branch, char *reason)
{
    for (int host = 0; host < route_count; host++)
        if (routes[host] == branch)
            routes[host] = NULL;
    list_remove(&branches, &branch->link);
    report_lost(branch->host, reason);
    if (branch->probe)
        kill(branch->probe, SIGKILL);
    callback_close(&branch->callback);
    agent_link_close(&branch->agent_link);
    watch_close(&branch->errors);
    queue_free(&branch->error_output);
    free(branch->name);
    free(branch->program);
    free(branch);
}

void tree_add_local(pid_t pid, int descriptor)
{
    struct branch *branch = add_branch(LOCAL_HOST, "mpiexec's agent");
    branch->pid = pid;
    connect_branch(branch, descriptor);
}

/* A scheduler's command gets its own process group, because it catches the terminal's signals even if they
 * are ignored. It also outlives mpiexec, to clean up its task. Returns NULL, or an error message from
 * malloc. */
static char *run_launcher(struct branch *branch, char **words, char **environment, int stream)
{
    int errors[2];
    require(pipe2(errors, O_CLOEXEC) == 0, "open a link to an agent");
    watch_open(&branch->errors, errors[0], read_errors);
    int output = branch->launcher == LAUNCHER_CALL_BACK ? errors[1] : stream;
    branch->pid = process_start(&(struct process_spec){.program = words[0],
                                                       .words = words,
                                                       .environment = environment,
                                                       .streams = {stream, output, errors[1]},
                                                       .control = -1,
                                                       .pmi = -1,
                                                       .has_own_group = branch->launcher != LAUNCHER_SSH,
                                                       .dies_with_parent = branch->launcher == LAUNCHER_SSH});
    char *problem =
        branch->pid < 0 ? format_text("cannot run %s: %s", words[0], describe_failure_to_start(errno)) : NULL;
    close(errors[1]);
    close(stream);
    return problem;
}

static char *start_over_streams(struct branch *branch, const struct words *command)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "open a link to an agent");
    connect_branch(branch, ends[0]);
    return run_launcher(branch, command->items, environ, ends[1]);
}

/* Returns the read end of a pipe that holds one short line. */
static int pipe_with_line(const char *text)
{
    int ends[2];
    require(pipe2(ends, O_CLOEXEC) == 0 && dprintf(ends[1], "%s\n", text) > 0, "open a link to an agent");
    close(ends[1]);
    return ends[0];
}

/* The secret is the variable's value if it is set, and otherwise random. If `variable` is empty, the secret
 * goes to the command's standard input. */
static char *start_with_call_back(struct branch *branch, struct words *command, const char *variable)
{
    const char *given = getenv(variable);
    char *secret = given && *given ? format_text("%s", given) : callback_random_secret();
    char *invitation = NULL;
    char *problem = explain(callback_listen(&branch->callback, secret, &invitation),
                            "its agent cannot connect to mpiexec");
    if (!problem) {
        struct words environment = environment_without((const char *const[]){NULL});
        words_take(command, invitation);
        if (*variable) {
            words_add(command, variable);
            words_set(&environment, variable, secret);
        }
        problem =
            run_launcher(branch, command->items, environment.items, pipe_with_line(*variable ? "" : secret));
        words_free(&environment);
    }
    free(secret);
    return problem;
}

void tree_start_agent(struct reader *fields)
{
    int host = get_number(fields, LOCAL_HOST + 1, HOST_LIMIT);
    const char *name = get_text(fields);
    enum launcher launcher = get_number(fields, LAUNCHER_SSH, LAUNCHER_CALL_BACK);
    const char *variable = get_text(fields);
    struct words command = get_words(fields);
    fields->failed |= command.count == 0;
    if (!fields->failed) {
        struct branch *branch = add_branch(host, basename(command.items[0]));
        branch->name = format_text("%s", name);
        branch->launcher = launcher;
        char *problem = launcher == LAUNCHER_CALL_BACK ? start_with_call_back(branch, &command, variable)
                                                       : start_over_streams(branch, &command);
        if (problem)
            remove_branch(branch, problem);
    }
    words_free(&command);
}

void tree_pass_down(const struct frame *frame)
{
    struct branch *branch = frame->host < route_count ? routes[frame->host] : NULL;
    if (!branch)
        return;
    struct reader fields = frame->fields;
    if (frame->kind == FRAME_OPEN)
        set_route(get_number(&fields, LOCAL_HOST + 1, HOST_LIMIT), branch);
    put_raw(&branch->agent_link.outgoing.writer, frame->whole.next, frame->whole.left);
    if (frame->kind == FRAME_SETUP && frame->host == branch->host && branch->host != LOCAL_HOST)
        agent_link_offer_keepalive(&branch->agent_link);
}

/* Without a keepalive connection, as before the agent has started, the host is probed on ssh's port. Hosts of
 * a scheduler are not probed: it monitors them itself, and its names for them may not resolve. */
static void probe_if_due(struct branch *branch)
{
    const struct agent_link *agent_link = &branch->agent_link;
    int64_t timeout = settings.link_timeout * SECOND;
    if (agent_link->silence < timeout) {
        branch->probed_silence = 0;
        branch->unanswered_probes = 0;
    }
    if (branch->launcher != LAUNCHER_SSH || agent_link->keepalive.state == KEEPALIVE_UP || branch->probe ||
        agent_link->silence < maximum(timeout, branch->probed_silence + timeout / 2))
        return;
    branch->probed_silence = agent_link->silence;
    char *seconds = format_text("%d", (int)(settings.link_timeout / 2));
    pid_t pid = process_start(
        &(struct process_spec){.program = "/proc/self/exe",
                               .words = (char *[]){"mpiexec", PROBE_OPTION, branch->name, seconds, NULL},
                               .environment = environ,
                               .streams = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO},
                               .control = -1,
                               .pmi = -1,
                               .dies_with_parent = true});
    branch->probe = (pid_t)maximum(pid, 0);
    free(seconds);
}

static void end_probe(struct branch *branch, int wait_status)
{
    bool is_unanswered = WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == PROBE_UNANSWERED;
    bool is_still_silent = branch->probed_silence > 0 && branch->agent_link.silence >= branch->probed_silence;
    branch->unanswered_probes = is_unanswered && is_still_silent ? branch->unanswered_probes + 1 : 0;
    branch->probe = 0;
}

void tree_send_heartbeats(int64_t interval)
{
    FOR_EACH (struct branch, branch, &branches) {
        struct agent_link *agent_link = &branch->agent_link;
        if (branch->host == LOCAL_HOST)
            continue;
        if (agent_link->keepalive.state == KEEPALIVE_BROKEN && agent_link->silence == 0)
            agent_link_offer_keepalive(agent_link);
        agent_link_send_heartbeat(agent_link, interval);
        probe_if_due(branch);
        if (agent_link->silence >= SILENT_HEARTBEATS * interval)
            report_silent(branch);
    }
}

void tree_expect_end(void)
{
    int64_t now = loop_now();
    FOR_EACH (struct branch, branch, &branches)
        branch->deadline =
            earlier(branch->deadline, branch->agent_link.awaits_greeting ? now : now + EXIT_TIMEOUT);
}

static char *explain_end(const struct branch *branch, int wait_status)
{
    if (branch->is_unreachable && !branch->agent_link.awaits_greeting)
        return format_text("it did not answer within DUNLIN_LINK_TIMEOUT");
    struct reader error_output = queue_contents(&branch->error_output);
    while (error_output.left > 0 && error_output.next[error_output.left - 1] == ' ')
        error_output.left--;
    int status;
    char *end = branch->is_unreachable ? format_text("did not reach it, and it does not answer")
                                       : process_describe_end(wait_status, &status);
    char *reason =
        format_text("%s %s%s%.*s", branch->program, end, error_output.left ? ": " : "",
                    (int)error_output.left, error_output.left ? (const char *)error_output.next : "");
    free(end);
    return reason;
}

static void end_branch(struct branch *branch, int wait_status)
{
    while (agent_link_read(&branch->agent_link))
        continue;
    if (branch->errors.descriptor >= 0)
        read_errors(&branch->errors);
    char *encryption = agent_link_encryption_failure(&branch->agent_link);
    char *problem = branch->problem ? branch->problem : explain_end(branch, wait_status);
    remove_branch(branch, encryption && !branch->problem ? explain(problem, "%s", encryption) : problem);
    free(encryption);
}

void tree_child_ended(pid_t pid, int wait_status)
{
    FOR_EACH (struct branch, branch, &branches)
        if (branch->pid == pid)
            end_branch(branch, wait_status);
        else if (branch->probe == pid)
            end_probe(branch, wait_status);
}

int64_t tree_progress(int64_t now)
{
    int64_t deadline = FOREVER;
    FOR_EACH (struct branch, branch, &branches) {
        agent_link_flush(&branch->agent_link);
        if (agent_link_has_ended(&branch->agent_link)) {
            watch_close(&branch->agent_link.output);
            branch->deadline = earlier(branch->deadline, now + EXIT_TIMEOUT);
        }
        branch->is_unreachable |=
            agent_link_is_lost(&branch->agent_link) || branch->unanswered_probes >= UNANSWERED_PROBE_LIMIT;
        if (branch->is_unreachable || has_passed(branch->deadline, now))
            kill(branch->pid, SIGKILL);
        else
            deadline = earlier(deadline, branch->deadline);
    }
    return deadline;
}

bool tree_is_empty(void)
{
    return !branches.first;
}
