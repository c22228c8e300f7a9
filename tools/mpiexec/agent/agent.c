#include "mpiexec/agent/agent.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/settings.h"
#include "mpiexec/agent/rank_binding.h"
#include "mpiexec/agent/ranks.h"
#include "mpiexec/agent/standard_input.h"
#include "mpiexec/agent/standard_streams.h"
#include "mpiexec/agent/start_ranks.h"
#include "mpiexec/common/process.h"
#include "mpiexec/common/signals.h"
#include "mpiexec/link/agent_link.h"
#include "mpiexec/link/agent_tree.h"

/* The time that processes which outlive the ranks, such as a `tee`, get to finish their output. */
#define OUTPUT_GRACE_PERIOD (500 * MILLISECOND)

struct agent agent;

static struct agent_link uplink;
static int64_t heartbeat_interval;
static int64_t stop_deadline = FOREVER;
static bool has_bad_frame;
static bool has_reaped; /* in this turn of the event loop */

size_t agent_begin_frame(enum frame_kind kind, int job, int rank)
{
    size_t start = frame_begin(agent.to_head, kind, agent.host);
    put_number(agent.to_head, job);
    put_number(agent.to_head, rank);
    return start;
}

static void send_heartbeats(void)
{
    tree_send_heartbeats(heartbeat_interval);
    agent_link_send_heartbeat(&uplink, heartbeat_interval);
}

static void set_environment(struct reader *fields, bool overrides)
{
    struct words environment = get_words(fields);
    for (int i = 0; i < environment.count; i++) {
        char *value = environment.items[i];
        const char *name = strsep(&value, "=");
        require(!value || !*name || setenv(name, value, overrides) == 0, "set the environment");
    }
    words_free(&environment);
}

static void set_up(struct frame *frame)
{
    agent.host = frame->host;
    heartbeat_interval = get_number(&frame->fields, 1, INT32_MAX) * MILLISECOND;
    settings.link_timeout = get_number(&frame->fields, 1, INT32_MAX);
    settings.interfaces = copy_unless_empty(get_text(&frame->fields));
    settings.tcp_interfaces = copy_unless_empty(get_text(&frame->fields));
    settings.ports = copy_unless_empty(get_text(&frame->fields));
    if (agent.host != LOCAL_HOST)
        loop_start_ticks(heartbeat_interval, send_heartbeats);
    agent.own_environment = environment_without((const char *const[]){NULL});
    set_environment(&frame->fields, true);
    set_environment(&frame->fields, false);
    agent.capture = get_capture(&frame->fields);
    agent.keeps_detached = get_number(&frame->fields, false, true);
}

static void signal_ranks(struct reader *fields, void (*send)(int job, int number))
{
    int job = get_number(fields, ALL_JOBS, INT32_MAX);
    int number = get_number(fields, 1, NSIG - 1);
    if (!fields->failed)
        send(job, number);
}

static void stop(void)
{
    rank_signals_send(ALL_JOBS, SIGKILL);
    tree_expect_end();
    stop_deadline = loop_now() + OUTPUT_GRACE_PERIOD;
}

static void handle_frame(struct frame *frame)
{
    struct reader *fields = &frame->fields;
    if (agent.host == HEAD && frame->kind == FRAME_SETUP)
        set_up(frame);
    else if (frame->host != agent.host)
        tree_pass_down(frame);
    else if (frame->kind == FRAME_OPEN)
        tree_start_agent(fields);
    else if (frame->kind == FRAME_START)
        start_job(fields);
    else if (frame->kind == FRAME_SURVEY)
        rank_binding_answer_survey(fields);
    else if (frame->kind == FRAME_ADOPT)
        ranks_adopt();
    else if (frame->kind == FRAME_NEXT_PROGRAM)
        ranks_start_next_program(fields);
    else if (frame->kind == FRAME_SIGNAL)
        signal_ranks(fields, rank_signals_send);
    else if (frame->kind == FRAME_TERMINATE)
        signal_ranks(fields, rank_signals_terminate);
    else if (frame->kind == FRAME_TO_RANK)
        ranks_pass_message(fields);
    else if (frame->kind == FRAME_PMI_REPLY)
        ranks_pass_pmi_reply(fields);
    else if (frame->kind == FRAME_INPUT)
        input_take(get_bytes(fields));
    else if (frame->kind == FRAME_CREDIT)
        streams_take_credit(get_number(fields, 0, INT32_MAX));
    else if (frame->kind == FRAME_SAMPLE)
        ranks_send_process_states();
    else if (frame->kind == FRAME_STOP)
        stop();
    has_bad_frame |= fields->failed;
}

static void pass_up(struct frame *frame)
{
    put_raw(agent.to_head, frame->whole.next, frame->whole.left);
}

static void reap(void)
{
    int wait_status;
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0; has_reaped = true)
        if (!ranks_child_ended(pid, wait_status))
            tree_child_ended(pid, wait_status);
}

/* A scheduler may signal the agents and not the head, so the head is told, and acts for the whole job. An
 * agent that does not know its host yet has no ranks. */
static void handle_signal(int number)
{
    if (number == SIGCHLD) {
        reap();
    } else if (agent.host != HEAD) {
        size_t start = frame_begin(agent.to_head, FRAME_SIGNALLED, agent.host);
        put_number(agent.to_head, number);
        frame_end(agent.to_head, start);
        if (signal_ends_job(number))
            rank_signals_expect_end();
    }
}

static bool is_done(int64_t now)
{
    return stop_deadline != FOREVER && ranks_have_ended() && tree_is_empty() &&
           (streams_have_ended() || has_passed(stop_deadline, now));
}

static bool has_parent(void)
{
    return !has_bad_frame && !agent_link_has_ended(&uplink) && !agent_link_is_lost(&uplink);
}

static void serve(void)
{
    while (has_parent()) {
        int64_t now = loop_now();
        int64_t deadline = earlier(rank_signals_progress(now, has_reaped), tree_progress(now));
        has_reaped = false;
        input_progress();
        if (agent_link_flush(&uplink) && is_done(now))
            break;
        loop_turn(has_passed(stop_deadline, now) ? deadline : earlier(deadline, stop_deadline));
    }
    rank_signals_clean_up();
}

static void prepare(bool is_remote)
{
    setsid();
    prctl(PR_SET_PDEATHSIG, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    /* Under another name it survives a `killall -9 mpiexec`, and cleans up after it. */
    prctl(PR_SET_NAME, "dunlin-agent");
    loop_open(signals_from_schedulers() | signal_bit(SIGCHLD), handle_signal);
    agent_link_open(&uplink, handle_frame);
    agent.to_head = &uplink.outgoing.writer;
    if (is_remote)
        put_raw(agent.to_head, AGENT_GREETING, strlen(AGENT_GREETING));
    tree_open(pass_up);
}

void agent_run(int input, int output, bool is_remote)
{
    prepare(is_remote);
    agent_link_connect(&uplink, input, output);
    serve();
}

static void on_connected(struct callback *callback, int socket)
{
    char *problem = agent_link_connect_back(&uplink, callback, socket, true);
    if (problem)
        quit(STATUS_FAILURE, "the agent cannot talk to mpiexec: %s", problem);
}

void agent_call_back(const char *invitation, const char *secret)
{
    static struct callback callback = {.connected = on_connected};
    prepare(true);
    callback_connect(&callback, secret, invitation);
    while (callback_is_connecting(&callback))
        loop_turn(FOREVER);
    if (!uplink.is_connected)
        quit(STATUS_FAILURE,
             "the agent cannot connect to mpiexec: %s; name a network that leads there in DUNLIN_INTERFACES, "
             "or use --ssh ssh",
             strerror(callback.cause));
    serve();
    char *problem = agent_link_encryption_failure(&uplink);
    if (problem)
        quit(STATUS_FAILURE, "the agent has lost mpiexec: %s", problem);
    /* Closing a connection with unread heartbeats would reset it, and discard the last output. */
    shutdown(uplink.output.descriptor, SHUT_WR);
    while (has_parent())
        loop_turn(FOREVER);
}
