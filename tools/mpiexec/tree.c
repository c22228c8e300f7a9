#include "tree.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/list.h"
#include "base/starting.h"
#include "channel.h"
#include "process.h"

#define GREETING_PATIENCE (60 * SECOND) /* enough for a slow login, or to type a password */
#define END_PATIENCE (5 * SECOND)

enum { COMPLAINT_LIMIT = 600 };

/* It lasts until its process has been reaped. */
struct branch {
    struct link link;
    int host;
    pid_t pid;
    char *program;
    struct channel channel;
    struct watch errors;
    struct queue complaint; /* the end of what the process wrote to standard error */
    int64_t deadline;       /* for killing it */
    int64_t greeting_deadline;
    bool fell_silent;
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

static void report_lost(int host, char *reason)
{
    struct writer writer = {0};
    size_t start = frame_begin(&writer, FRAME_HOST_LOST, host);
    put_text(&writer, reason);
    frame_end(&writer, start);
    struct reader stream = reader_of(writer.bytes, writer.length);
    struct frame frame;
    if (frame_next(&stream, &frame))
        pass_frame_up(&frame);
    free(writer.bytes);
    free(reason);
}

static void read_errors(struct watch *watch)
{
    struct queue *complaint = &CONTAINER_OF(watch, struct branch, errors)->complaint;
    char text[CHUNK_LIMIT];
    ssize_t length = read(watch->descriptor, text, sizeof text);
    if (length == 0)
        watch_close(watch);
    for (ssize_t i = 0; i < length; i++)
        if (text[i] != '\r')
            put_raw(&complaint->writer, (unsigned char)text[i] < ' ' ? " " : &text[i], 1);
    queue_drop(complaint, maximum((int64_t)queue_contents(complaint).left - COMPLAINT_LIMIT, 0));
}

static struct branch *add_branch(int host, pid_t pid, const char *program, int descriptor)
{
    struct branch *branch = allocate(1, sizeof *branch);
    *branch = (struct branch){.host = host, .pid = pid, .errors.descriptor = -1, .deadline = FOREVER};
    branch->program = copy_unless_empty(program);
    channel_open(&branch->channel, descriptor, fcntl(descriptor, F_DUPFD_CLOEXEC, 0), pass_frame_up);
    branch->channel.awaits_greeting = host != LOCAL_HOST;
    branch->greeting_deadline = clock_now() + GREETING_PATIENCE;
    list_append(&branches, &branch->link);
    set_route(host, branch);
    return branch;
}

void tree_add_local(pid_t pid, int descriptor)
{
    add_branch(LOCAL_HOST, pid, "mpiexec's agent", descriptor);
}

/* srun catches the keyboard's signals even if they are ignored, and must live to cancel its step. */
static void start_branch(int host, char **words, bool is_srun)
{
    int ends[2];
    int errors[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 && pipe2(errors, O_CLOEXEC) == 0,
            "open a channel to an agent");
    pid_t pid = process_start(&(struct recipe){.program = words[0],
                                               .words = words,
                                               .environment = environ,
                                               .streams = {ends[1], ends[1], errors[1]},
                                               .control = -1,
                                               .pmi = -1,
                                               .has_own_group = is_srun,
                                               .dies_with_parent = !is_srun});
    if (pid < 0) {
        report_lost(host, format_text("cannot run %s: %s", words[0], describe_failure_to_start(errno)));
        close(ends[0]);
        close(errors[0]);
    } else {
        watch_open(&add_branch(host, pid, basename(words[0]), ends[0])->errors, errors[0], read_errors);
    }
    close(ends[1]);
    close(errors[1]);
}

void tree_grow(struct reader *fields)
{
    int host = get_number(fields, LOCAL_HOST + 1, HOST_LIMIT);
    bool is_srun = get_number(fields, false, true);
    struct words words = get_words(fields);
    fields->failed |= words.count == 0;
    if (!fields->failed)
        start_branch(host, words.items, is_srun);
    words_free(&words);
}

void tree_pass_down(const struct frame *frame)
{
    struct branch *branch = frame->host < route_count ? routes[frame->host] : NULL;
    if (!branch)
        return;
    struct reader fields = frame->fields;
    if (frame->kind == FRAME_OPEN)
        set_route(get_number(&fields, LOCAL_HOST + 1, HOST_LIMIT), branch);
    put_raw(&branch->channel.outgoing.writer, frame->whole.next, frame->whole.left);
}

void tree_pulse(void)
{
    FOR_EACH (struct branch, branch, &branches) {
        bool is_silent = branch->channel.awaits_greeting
                             ? has_passed(branch->greeting_deadline, clock_now())
                             : branch->host != LOCAL_HOST && !channel_pulse(&branch->channel);
        if (is_silent) {
            branch->fell_silent = true;
            kill(branch->pid, SIGKILL);
        }
    }
}

void tree_expect_end(void)
{
    int64_t now = clock_now();
    FOR_EACH (struct branch, branch, &branches)
        branch->deadline =
            earlier(branch->deadline, branch->channel.awaits_greeting ? now : now + END_PATIENCE);
}

static char *explain_end(const struct branch *branch, int wait_status)
{
    if (branch->fell_silent && !branch->channel.awaits_greeting)
        return format_text("it did not answer within DUNLIN_LINK_TIMEOUT");
    struct reader complaint = queue_contents(&branch->complaint);
    while (complaint.left > 0 && complaint.next[complaint.left - 1] == ' ')
        complaint.left--;
    int status;
    char *end = branch->fell_silent ? format_text("did not reach it within a minute")
                                    : process_describe_end(wait_status, &status);
    char *reason = format_text("%s %s%s%.*s", branch->program, end, complaint.left ? ": " : "",
                               (int)complaint.left, complaint.left ? (const char *)complaint.next : "");
    free(end);
    return reason;
}

static void end_branch(struct branch *branch, int wait_status)
{
    while (channel_read(&branch->channel))
        continue;
    if (branch->errors.descriptor >= 0)
        read_errors(&branch->errors);
    for (int host = 0; host < route_count; host++)
        if (routes[host] == branch)
            routes[host] = NULL;
    list_remove(&branches, &branch->link);
    report_lost(branch->host, explain_end(branch, wait_status));
    channel_close(&branch->channel);
    watch_close(&branch->errors);
    queue_free(&branch->complaint);
    free(branch->program);
    free(branch);
}

void tree_child_ended(pid_t pid, int wait_status)
{
    FOR_EACH (struct branch, branch, &branches)
        if (branch->pid == pid)
            end_branch(branch, wait_status);
}

int64_t tree_tend(int64_t now)
{
    int64_t deadline = FOREVER;
    FOR_EACH (struct branch, branch, &branches) {
        channel_flush(&branch->channel);
        if (channel_has_ended(&branch->channel))
            branch->deadline = earlier(branch->deadline, now + END_PATIENCE);
        if (has_passed(branch->deadline, now))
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
