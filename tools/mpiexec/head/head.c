/* The standard streams are shared with other processes, so they are never made nonblocking. To keep a slow
 * reader from blocking the head, each write is no larger than poll guarantees to accept. */
#include "mpiexec/head/head.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/settings.h"
#include "mpiexec/agent/agent.h"
#include "mpiexec/common/event_loop.h"
#include "mpiexec/common/process.h"
#include "mpiexec/head/input_relay.h"
#include "mpiexec/head/output_routing.h"
#include "mpiexec/head/status_server.h"
#include "mpiexec/head/supervisor.h"
#include "mpiexec/link/agent_tree.h"
#include "mpiexec/report/trace.h"
#include "os/start_failure.h"
#include "wire/control_protocol.h"

#define FINAL_OUTPUT_TIMEOUT (200 * MILLISECOND)

enum { LINK_TIMEOUTS_BEFORE_WARNING = 3 }; /* a lost host has been detected by then */

struct destination {
    struct watch watch;
    size_t write_limit;
    bool is_broken;
};

static struct supervisor supervisor;
static struct destination destinations[STREAMS];
static int64_t heartbeat_interval;
static pid_t local_agent;
static bool was_local_agent_killed;
static bool has_finished;
static bool must_exit_soon; /* do not wait long for a slow reader of the output */

static void renew_seed(void)
{
    require(getrandom(&supervisor.seed, sizeof supervisor.seed, 0) == sizeof supervisor.seed, "name the job");
}

static void send_heartbeats(void)
{
    tree_send_heartbeats(heartbeat_interval);
}

/* Time during which any host is stopped does not count toward --timeout. The timeout is extended up to the
 * next heartbeat, and only once where the silences of several hosts overlap. */
static void extend_timeout(int64_t silence)
{
    static int64_t extended_until;
    int64_t until = supervisor.now + heartbeat_interval;
    if (supervisor.timeout_time != FOREVER)
        supervisor.timeout_time += until - maximum(extended_until, until - silence);
    extended_until = until;
}

static void handle_silent_host(struct frame *frame)
{
    static bool has_warned;
    int64_t silence = (int64_t)(get_wide(&frame->fields) & INT64_MAX);
    bool has_started = get_number(&frame->fields, false, true);
    if (frame->fields.failed || frame->host >= supervisor.cluster.count)
        return;
    if (has_started)
        extend_timeout(silence);
    if (has_warned || silence < LINK_TIMEOUTS_BEFORE_WARNING * settings.link_timeout * SECOND)
        return;
    has_warned = true;
    char *warning =
        format_text("still waiting for %s, whose agent has not %s for %d s; it may be stopped or stuck",
                    supervisor.cluster.hosts[frame->host].name, has_started ? "answered" : "started",
                    (int)(silence / SECOND));
    supervisor_report(&supervisor, warning);
    free(warning);
}

/* Thousands of hosts may be late, so only one is named now and then. */
static void handle_late_host(struct frame *frame)
{
    static int64_t quiet_until;
    const char *reason = get_text(&frame->fields);
    if (frame->fields.failed || frame->host >= supervisor.cluster.count || supervisor.now < quiet_until)
        return;
    quiet_until = supervisor.now + settings.link_timeout * SECOND;
    char *note =
        format_text("waiting up to %d s for %s to come up: %s", supervisor.cluster.options->start_timeout,
                    supervisor.cluster.hosts[frame->host].name, reason);
    supervisor_report(&supervisor, note);
    free(note);
}

static void receive(struct frame *frame)
{
    int jobs_before = supervisor.next_number;
    supervisor.now = loop_now();
    if (frame->kind == FRAME_HOST_SILENT)
        handle_silent_host(frame);
    else if (frame->kind == FRAME_INPUT_WANTED)
        input_relay_receive(frame);
    else if (frame->kind == FRAME_HOST_LATE)
        handle_late_host(frame);
    else
        supervisor_receive(&supervisor, frame);
    if (supervisor.next_number != jobs_before)
        renew_seed();
}

/* A host that cannot be reached is reported at once, which may put more frames in the outbox. */
static bool send_frames(void)
{
    struct writer frames = supervisor.cluster.outbox;
    supervisor.cluster.outbox = (struct writer){0};
    struct reader stream = reader_of(frames.bytes, frames.length);
    for (struct frame frame; frame_next(&stream, &frame);) {
        if (frame.host == HEAD)
            tree_start_agent(&frame.fields);
        else
            tree_pass_down(&frame);
    }
    if (stream.failed)
        quit(STATUS_FAILURE, "the job's description is too long");
    free(frames.bytes);
    return frames.length > 0;
}

static void reap(void)
{
    int wait_status;
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
        was_local_agent_killed |= pid == local_agent && wait_status != 0;
        tree_child_ended(pid, wait_status);
    }
}

static void suspend(void)
{
    send_frames();
    tree_progress(supervisor.now);
    raise(SIGSTOP);
}

static void handle_signal(int number)
{
    supervisor.now = loop_now();
    must_exit_soon |= number == SIGINT || signal_ends_job(number);
    if (number == SIGCHLD)
        reap();
    else if (!has_finished)
        ending_take_signal(&supervisor, HEAD, number);
    if (number == SIGTSTP)
        suspend();
}

static void open_destination(struct destination *destination, int descriptor)
{
    struct stat status;
    bool is_file = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    *destination =
        (struct destination){.watch.descriptor = descriptor, .write_limit = is_file ? SIZE_MAX : PIPE_BUF};
}

/* A closed pipe ends the job as quietly as it ends other programs. */
static void lose_destination(struct destination *destination, int cause)
{
    destination->is_broken = true;
    int status = cause == EPIPE ? STATUS_SIGNAL + SIGPIPE : STATUS_FAILURE;
    char *message = cause == EPIPE ? NULL : format_text("cannot write the job's output: %s", strerror(cause));
    if (!has_finished && message && supervisor.has_failed)
        supervisor_report(&supervisor, message);
    if (!has_finished)
        supervisor_fail(&supervisor, status, message);
    else if (message)
        quit(status, "%s", message);
    else if (!supervisor.has_failed)
        supervisor.status = status;
}

/* True if all is written. */
static bool write_stream(struct destination *destination, struct queue *queue)
{
    struct pollfd room = {.fd = destination->watch.descriptor, .events = POLLOUT};
    struct reader pending;
    while ((pending = queue_contents(queue)).left > 0 && poll(&room, 1, 0) > 0) {
        size_t write_limit =
            pending.left < destination->write_limit ? pending.left : destination->write_limit;
        ssize_t written =
            destination->is_broken ? (ssize_t)pending.left : write(room.fd, pending.next, write_limit);
        if (written < 0 && errno != EAGAIN)
            lose_destination(destination, errno);
        queue_drop(queue, maximum(written, 0));
    }
    watch_for(&destination->watch, pending.left > 0 ? EPOLLOUT : 0);
    return pending.left == 0;
}

static bool write_output(void)
{
    bool is_written = true;
    for (int stream = 0; stream < STREAMS; stream++)
        is_written &= write_stream(&destinations[stream], &supervisor.sinks[stream].queue);
    return is_written;
}

static void supervise(void)
{
    bool sends_heartbeats = false;
    bool expects_end = false;
    while (!tree_is_empty()) {
        supervisor.now = loop_now();
        if (!sends_heartbeats && supervisor.cluster.count > LOCAL_HOST + 1) {
            loop_start_ticks(heartbeat_interval, send_heartbeats);
            sends_heartbeats = true;
        }
        int64_t input_pause = input_relay_progress();
        write_output();
        int64_t deadline;
        do
            deadline = supervisor_progress(&supervisor);
        while (send_frames());
        status_server_progress();
        if (supervisor.has_stopped && !expects_end)
            tree_expect_end();
        expects_end = supervisor.has_stopped;
        deadline = earlier(deadline, tree_progress(supervisor.now));
        for (int stream = 0; stream < STREAMS; stream++)
            if (queue_contents(&supervisor.sinks[stream].queue).left > 0 &&
                !destinations[stream].watch.events)
                deadline = supervisor.now;
        loop_turn(earlier(deadline, input_pause));
    }
}

static bool is_in_own_session(pid_t pid)
{
    return getsid(pid) == getsid(0);
}

static void finish(void)
{
    if (was_local_agent_killed)
        process_kill_descendants(is_in_own_session);
    input_relay_close();
    supervisor_finish(&supervisor);
    supervisor.cluster = (struct cluster){0};
    has_finished = true;
    must_exit_soon |= supervisor.status == STATUS_TIMEOUT;
    for (int64_t deadline = FOREVER; !write_output() && !has_passed(deadline, loop_now());) {
        if (must_exit_soon)
            deadline = earlier(deadline, loop_now() + FINAL_OUTPUT_TIMEOUT);
        loop_turn(deadline);
    }
}

/* The fork comes before the head opens anything, so that the agent inherits none of its descriptors. */
static int fork_local_agent(void)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "open a link to an agent");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    local_agent = fork();
    if (local_agent < 0)
        quit(STATUS_FAILURE, "cannot start an agent: %s", describe_failure_to_start(errno));
    close(ends[local_agent == 0 ? 0 : 1]);
    if (local_agent > 0)
        return ends[0];
    int output = fcntl(ends[1], F_DUPFD_CLOEXEC, 0);
    require(output >= 0, "open a link to an agent");
    agent_run(ends[1], output, false);
    _exit(0);
}

int head_run(const struct options *options, struct job_spec *spec)
{
    supervisor.now = loop_now();
    renew_seed();
    const char *problem = supervisor_start(&supervisor, options, spec);
    if (problem)
        quit(STATUS_USAGE, "%s", problem);
    input_relay_open(&supervisor);
    const char *output_problem = output_prepare(&supervisor);
    if (output_problem)
        quit(STATUS_FAILURE, "%s", output_problem);
    if (options->trace_path)
        trace_open(options->trace_path);
    int agent_link = fork_local_agent();
    if (supervisor.serves_adopted)
        close(CONTROL_DESCRIPTOR);
    renew_seed();
    loop_open(signals_from_schedulers() | options->signals.added | signal_bit(SIGCHLD) | signal_bit(SIGTSTP) |
                  signal_bit(SIGCONT),
              handle_signal);
    tree_open(receive);
    if (options->allocation.scheduler)
        tree_set_group_launcher(options->allocation.scheduler->group_launcher, options->tolerates_faults);
    tree_add_local(local_agent, agent_link);
    open_destination(&destinations[STREAM_OUTPUT], STDOUT_FILENO);
    open_destination(&destinations[STREAM_ERROR], STDERR_FILENO);
    status_server_open(&supervisor);
    /* The agent may have ended before its signal was listened for. */
    reap();
    heartbeat_interval = options->heartbeat_interval * MILLISECOND;
    supervise();
    status_server_close();
    finish();
    return supervisor.status;
}
