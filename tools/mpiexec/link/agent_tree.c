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
#include "mpiexec/link/error_output.h"
#include "os/start_failure.h"

#define EXIT_TIMEOUT (5 * SECOND)
#define NO_ANSWER "it did not answer within DUNLIN_LINK_TIMEOUT"
#define RETRY_PAUSE (500 * MILLISECOND)

enum {
    SSH_FAILURE = 255,
    SILENT_HEARTBEATS = 3, /* two heartbeats of a healthy agent can be nearly this far apart */
    UNANSWERED_PROBE_LIMIT = 2,
};

/* How ssh says that a host is not there yet: it has no name, no route or no server. */
static const char *const signs_of_lateness[] = {"Could not resolve hostname", "connect to host"};

/* A child agent. The struct exists until the process that started the agent has been reaped, or for an agent
 * of a group until its launcher reports its end. */
struct branch {
    struct link link;
    int host;
    char *name;
    enum launcher launcher;
    pid_t pid; /* 0 in a group, and between two tries of ssh */
    char *program;
    struct words command;
    int patience; /* the seconds for which ssh is tried again */
    int64_t first_try;
    int64_t next_try;
    struct callback callback;
    struct agent_link agent_link;
    struct error_output errors;
    int64_t deadline;       /* for killing it */
    pid_t probe;            /* 0 unless one runs */
    int64_t probed_silence; /* the link's silence when the latest probe began */
    int unanswered_probes;
    bool is_unreachable;
    char *problem; /* why its link could not be encrypted */
};

static struct list branches;
static struct branch **routes; /* by host */
static int route_count;
static void (*pass_frame_up)(struct frame *frame);
static const struct group_launcher *group_launcher;
static struct list unstarted_groups;
static bool is_fault_tolerant;
static bool expects_end;

void tree_open(void (*pass_up)(struct frame *frame))
{
    pass_frame_up = pass_up;
}

void tree_set_group_launcher(const struct group_launcher *launcher, bool tolerates_faults)
{
    is_fault_tolerant = tolerates_faults;
    group_launcher = launcher;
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

/* Frees the reason. */
static void report_reason(enum frame_kind kind, int host, char *reason)
{
    struct writer writer = {0};
    frame_begin(&writer, kind, host);
    put_text(&writer, reason);
    report(&writer);
    free(reason);
}

void tree_report_signal(int host, int number)
{
    struct writer writer = {0};
    frame_begin(&writer, FRAME_SIGNALLED, host);
    put_number(&writer, number);
    report(&writer);
}

static void report_silent(const struct branch *branch)
{
    struct writer writer = {0};
    frame_begin(&writer, FRAME_HOST_SILENT, branch->host);
    put_wide(&writer, branch->agent_link.silence);
    put_number(&writer, !branch->agent_link.awaits_greeting);
    report(&writer);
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
    *branch = (struct branch){.host = host,
                              .callback.connected = on_connected,
                              .errors.watch.descriptor = -1,
                              .deadline = FOREVER,
                              .next_try = FOREVER};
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
    report_reason(FRAME_HOST_LOST, branch->host, reason);
    if (branch->launcher == LAUNCHER_GROUP)
        group_launcher->forget(branch->host, !agent_link_has_ended(&branch->agent_link));
    if (branch->probe)
        kill(branch->probe, SIGKILL);
    callback_close(&branch->callback);
    agent_link_close(&branch->agent_link);
    error_output_close(&branch->errors);
    words_free(&branch->command);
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
static char *run_launcher(struct branch *branch, char **environment, int stream)
{
    char **words = branch->command.items;
    int errors = error_output_open(&branch->errors);
    int output = branch->launcher == LAUNCHER_CALL_BACK ? errors : stream;
    branch->pid = process_start(&(struct process_spec){.program = words[0],
                                                       .words = words,
                                                       .environment = environment,
                                                       .streams = {stream, output, errors},
                                                       .control = -1,
                                                       .pmi = -1,
                                                       .has_own_group = branch->launcher != LAUNCHER_SSH,
                                                       .dies_with_parent = branch->launcher == LAUNCHER_SSH});
    char *problem =
        branch->pid < 0 ? format_text("cannot run %s: %s", words[0], describe_failure_to_start(errno)) : NULL;
    close(errors);
    close(stream);
    return problem;
}

static char *start_over_streams(struct branch *branch)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "open a link to an agent");
    connect_branch(branch, ends[0]);
    return run_launcher(branch, environ, ends[1]);
}

/* The secret is the variable's value if it is set, and otherwise random. If `variable` is empty, the secret
 * goes to the command's standard input. */
static char *start_with_call_back(struct branch *branch, const char *variable)
{
    const char *given = getenv(variable);
    char *secret = given && *given ? format_text("%s", given) : callback_random_secret();
    char *invitation = NULL;
    char *problem = explain(callback_listen(&branch->callback, secret, &invitation),
                            "its agent cannot connect to mpiexec");
    if (!problem) {
        struct words environment = environment_without((const char *const[]){NULL});
        words_take(&branch->command, invitation);
        if (*variable) {
            words_add(&branch->command, variable);
            words_set(&environment, variable, secret);
        }
        problem = run_launcher(branch, environment.items, process_input_of(*variable ? "" : secret));
        words_free(&environment);
    }
    free(secret);
    return problem;
}

static void start_branch(struct branch *branch, const char *variable)
{
    char *problem = branch->launcher == LAUNCHER_CALL_BACK ? start_with_call_back(branch, variable)
                                                           : start_over_streams(branch);
    if (problem)
        remove_branch(branch, problem);
}

static struct agent_group *find_group(const char *label)
{
    FOR_EACH (struct agent_group, group, &unstarted_groups)
        if (strcmp(group->label, label) == 0)
            return group;
    struct agent_group *group = allocate(1, sizeof *group);
    group->label = format_text("%s", label);
    group->tolerates_faults = is_fault_tolerant;
    list_append(&unstarted_groups, &group->link);
    return group;
}

static void add_to_group(struct branch *branch, const char *label)
{
    struct agent_group *group = find_group(label);
    words_free(&group->command);
    group->command = branch->command;
    branch->command = (struct words){0};
    group->hosts = grow(group->hosts, group->names.count, sizeof *group->hosts);
    group->hosts[group->names.count] = branch->host;
    words_add(&group->names, branch->name);
}

static void start_group(struct agent_group *group)
{
    if (group_launcher->prepare)
        group_launcher->prepare();
    group->secret = callback_random_secret();
    char *problem = callback_invite(&group->invitation);
    for (int i = 0; i < group->names.count; i++) {
        char *secret = agent_group_secret_for(group->secret, group->names.items[i]);
        if (problem)
            tree_end_agent(group->hosts[i], format_text("its agent cannot connect to mpiexec: %s", problem));
        else
            callback_expect(&routes[group->hosts[i]]->callback, secret, group->invitation);
        free(secret);
    }
    if (!problem)
        group_launcher->start(group);
    free(problem);
}

static void free_group(struct agent_group *group)
{
    list_remove(&unstarted_groups, &group->link);
    words_free(&group->command);
    words_free(&group->names);
    free(group->label);
    free(group->hosts);
    free(group->secret);
    free(group->invitation);
    free(group);
}

/* A group starts in tree_progress, when all of its hosts are known. */
void tree_start_agent(struct reader *fields)
{
    int host = get_number(fields, LOCAL_HOST + 1, HOST_LIMIT);
    const char *name = get_text(fields);
    int patience = get_number(fields, 0, INT32_MAX);
    enum launcher launcher = get_number(fields, LAUNCHER_SSH, LAUNCHER_GROUP);
    const char *variable_or_label = get_text(fields);
    struct words command = get_words(fields);
    fields->failed |= command.count == 0 || (launcher == LAUNCHER_GROUP && !group_launcher);
    if (fields->failed) {
        words_free(&command);
        return;
    }
    struct branch *branch = add_branch(host, basename(command.items[0]));
    branch->name = format_text("%s", name);
    branch->launcher = launcher;
    branch->command = command;
    branch->patience = launcher == LAUNCHER_SSH ? patience : 0;
    branch->first_try = loop_now();
    if (launcher == LAUNCHER_GROUP)
        add_to_group(branch, variable_or_label);
    else
        start_branch(branch, variable_or_label);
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
    expects_end = true;
    FOR_EACH (struct branch, branch, &branches)
        branch->deadline =
            earlier(branch->deadline, branch->agent_link.awaits_greeting ? now : now + EXIT_TIMEOUT);
}

static char *explain_end(const struct branch *branch, int wait_status)
{
    if (branch->is_unreachable && !branch->agent_link.awaits_greeting)
        return format_text(NO_ANSWER);
    int status;
    char *end = branch->is_unreachable ? format_text("did not reach it, and it does not answer")
                                       : process_describe_end(wait_status, &status);
    char *event = format_text("%s %s", branch->program, end);
    char *reason = error_output_quote(&branch->errors, event);
    free(event);
    free(end);
    return reason;
}

/* Frees the reason. */
static void end_branch(struct branch *branch, char *reason)
{
    while (agent_link_read(&branch->agent_link))
        continue;
    char *encryption = agent_link_encryption_failure(&branch->agent_link);
    if (encryption)
        reason = explain(reason, "%s", encryption);
    free(encryption);
    if (branch->problem)
        free(reason);
    remove_branch(branch, branch->problem ? branch->problem : reason);
}

void tree_end_agent(int host, char *reason)
{
    if (routes[host])
        end_branch(routes[host], reason);
    else
        free(reason);
}

/* A host that drops packets gives no sign: its ssh is killed when the probes go unanswered. */
static bool is_late(const struct branch *branch, int wait_status, const char *reason)
{
    bool has_sign = false;
    for (size_t i = 0; i < LENGTH_OF(signs_of_lateness); i++)
        has_sign |= strstr(reason, signs_of_lateness[i]) != NULL;
    bool has_failed = has_sign && WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == SSH_FAILURE;
    return branch->patience && branch->agent_link.awaits_greeting && (has_failed || branch->is_unreachable);
}

static void try_again_later(struct branch *branch, char *reason)
{
    report_reason(FRAME_HOST_LATE, branch->host, reason);
    agent_link_disconnect(&branch->agent_link);
    error_output_close(&branch->errors);
    branch->pid = 0;
    branch->is_unreachable = false;
    branch->unanswered_probes = 0;
    branch->probed_silence = 0;
    branch->next_try = loop_now() + RETRY_PAUSE;
    branch->deadline = FOREVER;
}

static void handle_exit(struct branch *branch, int wait_status)
{
    while (agent_link_read(&branch->agent_link))
        continue;
    error_output_read(&branch->errors);
    char *reason = explain_end(branch, wait_status);
    if (expects_end || !is_late(branch, wait_status, reason))
        end_branch(branch, reason);
    else if (loop_now() < branch->first_try + branch->patience * SECOND)
        try_again_later(branch, reason);
    else
        end_branch(branch, explain(reason, "it did not come up within the --start-timeout of %d s",
                                   branch->patience));
}

void tree_child_ended(pid_t pid, int wait_status)
{
    FOR_EACH (struct branch, branch, &branches)
        if (branch->pid == pid)
            handle_exit(branch, wait_status);
        else if (branch->probe == pid)
            end_probe(branch, wait_status);
    if (group_launcher && group_launcher->child_ended)
        group_launcher->child_ended(pid, wait_status);
}

/* Frames for a host that may need another try are kept until its agent greets. When a link ends too early,
 * whatever started the agent gets time to say why. */
static void progress_link(struct branch *branch, int64_t now)
{
    struct agent_link *agent_link = &branch->agent_link;
    if (!branch->patience || !agent_link->awaits_greeting)
        agent_link_flush(agent_link);
    if (agent_link_has_ended(agent_link)) {
        watch_close(&agent_link->output);
        branch->deadline = earlier(branch->deadline, expects_end && !branch->pid ? now : now + EXIT_TIMEOUT);
    }
    branch->is_unreachable |=
        agent_link_is_lost(agent_link) || branch->unanswered_probes >= UNANSWERED_PROBE_LIMIT;
}

/* After a branch may have been removed the loop must not wait, since the head has frames to send. */
static int64_t progress_branch(struct branch *branch, int64_t now)
{
    progress_link(branch, now);
    bool must_end = branch->is_unreachable || has_passed(branch->deadline, now);
    if (must_end && branch->pid) {
        kill(branch->pid, SIGKILL);
        return FOREVER;
    }
    if (must_end) {
        end_branch(branch, format_text(branch->is_unreachable ? NO_ANSWER : "its agent has hung up"));
        return now;
    }
    if (has_passed(branch->next_try, now)) {
        branch->next_try = FOREVER;
        start_branch(branch, NULL);
        return now;
    }
    return earlier(branch->deadline, branch->next_try);
}

int64_t tree_progress(int64_t now)
{
    int64_t deadline = unstarted_groups.first ? now : FOREVER;
    FOR_EACH (struct agent_group, group, &unstarted_groups) {
        start_group(group);
        free_group(group);
    }
    FOR_EACH (struct branch, branch, &branches)
        deadline = earlier(deadline, progress_branch(branch, now));
    return group_launcher ? earlier(deadline, group_launcher->progress(now)) : deadline;
}

bool tree_is_empty(void)
{
    return !branches.first && !(group_launcher && group_launcher->is_busy && group_launcher->is_busy());
}
