#include "mpiexec/agent/ranks.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "base/assert.h"
#include "base/list.h"
#include "mpiexec/agent/agent.h"
#include "mpiexec/agent/standard_streams.h"
#include "mpiexec/common/event_loop.h"
#include "mpiexec/common/process.h"
#include "mpiexec/link/process_state.h"
#include "wire/control_protocol.h"

struct rank {
    struct link link;
    int job;
    int number;
    pid_t pid; /* 0 if adopted */
    struct bootstrap bootstrap;
    struct rank_processes processes;
    struct vitals vitals;
    struct join_state join_state;
    struct watch control;
    struct watch pmi;
    struct queue unsent; /* messages, each after its length */
};

static struct list ranks;
static int rank_count;
static int child_count;

void ranks_report_end(int job, int number, int status, char *what_happened)
{
    size_t start = agent_begin_frame(FRAME_ENDED, job, number);
    put_number(agent.to_head, status);
    put_text(agent.to_head, what_happened);
    frame_end(agent.to_head, start);
    free(what_happened);
}

static void pass_to_head(const struct rank *rank, enum frame_kind kind, const void *bytes, size_t length)
{
    size_t start = agent_begin_frame(kind, rank->job, rank->number);
    put_bytes(agent.to_head, bytes, length);
    frame_end(agent.to_head, start);
}

void ranks_abort(struct join_state *state, const char *reason)
{
    struct writer message = {0};
    put_number(&message, CONTROL_ABORT);
    put_number(&message, STATUS_FAILURE);
    put_text(&message, reason);
    require(!message.failed, "get memory");
    pass_to_head(CONTAINER_OF(state, struct rank, join_state), FRAME_FROM_RANK, message.bytes,
                 message.length);
    free(message.bytes);
}

static void end_rank(struct rank *rank, int wait_status)
{
    singletons_end_watch(&rank->join_state, wait_status == 0);
    if (rank->pid)
        rank_signals_remove(&rank->processes, rank->join_state.is_in_mpi);
    int status;
    char *what_happened = process_describe_end(wait_status, &status);
    ranks_report_end(rank->job, rank->number, status, what_happened);
    rank_count--;
    child_count -= rank->pid != 0;
    ASSERT(child_count >= 0 && child_count <= rank_count);
    list_remove(&ranks, &rank->link);
    watch_close(&rank->control);
    watch_close(&rank->pmi);
    queue_free(&rank->unsent);
    description_release(rank->bootstrap.description);
    free(rank);
}

static void update_join_state(struct rank *rank, struct reader message)
{
    int kind = get_number(&message, 0, INT32_MAX);
    if (kind == CONTROL_JOINED || kind == CONTROL_LEFT || kind == CONTROL_NEXT_PROGRAM) {
        rank->join_state.has_joined = true;
        rank->join_state.is_in_mpi = kind == CONTROL_JOINED;
    }
    if (kind == CONTROL_NEXT_PROGRAM)
        rank->vitals = (struct vitals){0};
}

/* If a rank exits with unread messages, recv gives ECONNRESET once, before those that it sent. */
static void read_messages(struct rank *rank)
{
    static uint8_t message[CONTROL_MESSAGE_LIMIT];
    while (rank->control.descriptor >= 0) {
        ssize_t length =
            process_state_receive(rank->control.descriptor, message, sizeof message, &rank->vitals);
        if (length < 0 && errno == EAGAIN)
            return;
        if (length > 0) {
            update_join_state(rank, reader_of(message, length));
            if (rank->vitals.pid)
                rank->processes.program = rank->vitals.pid;
            pass_to_head(rank, FRAME_FROM_RANK, message, length);
        } else if (length == 0 || errno != ECONNRESET) {
            watch_close(&rank->control);
        }
    }
}

void ranks_update_join_state(struct join_state *state)
{
    read_messages(CONTAINER_OF(state, struct rank, join_state));
}

static void send_messages(struct rank *rank)
{
    for (struct reader rest; (rest = queue_contents(&rank->unsent)).left > 0;) {
        struct reader message = get_bytes(&rest);
        if (send(rank->control.descriptor, message.next, message.left, 0) < 0 && errno == EAGAIN) {
            watch_for(&rank->control, EPOLLIN | EPOLLOUT);
            return;
        }
        queue_drop(&rank->unsent, sizeof(int32_t) + message.left);
    }
    watch_for(&rank->control, EPOLLIN);
}

static void control_socket_ready(struct watch *watch)
{
    struct rank *rank = CONTAINER_OF(watch, struct rank, control);
    send_messages(rank);
    read_messages(rank);
    if (!rank->pid && watch->descriptor < 0)
        end_rank(rank, 0);
}

static void read_pmi_requests(struct watch *watch)
{
    struct rank *rank = CONTAINER_OF(watch, struct rank, pmi);
    uint8_t bytes[4 * KIB];
    ssize_t length = watch->descriptor < 0 ? 0 : recv(watch->descriptor, bytes, sizeof bytes, 0);
    if (length > 0) {
        rank->join_state.has_joined = rank->join_state.is_in_mpi = true;
        pass_to_head(rank, FRAME_PMI_REQUEST, bytes, length);
    } else if (length == 0 || errno != EAGAIN) {
        watch_close(watch);
    }
}

struct join_state *ranks_add(int job, const struct bootstrap *bootstrap, pid_t pid, int socket,
                             int pmi_socket)
{
    struct rank *rank = allocate(1, sizeof *rank);
    *rank = (struct rank){
        .job = job, .number = bootstrap->rank, .pid = pid, .bootstrap = *bootstrap, .pmi.descriptor = -1};
    if (pmi_socket >= 0)
        watch_open(&rank->pmi, pmi_socket, read_pmi_requests);
    watch_open(&rank->control, socket, control_socket_ready);
    list_append(&ranks, &rank->link);
    if (pid) {
        description_retain(bootstrap->description);
        rank_signals_add(&rank->processes, job, rank->number, pid);
    }
    rank_count++;
    child_count += pid != 0;
    return &rank->join_state;
}

void ranks_adopt(void)
{
    require(fcntl(CONTROL_DESCRIPTOR, F_SETFD, FD_CLOEXEC) == 0, "find the socket of the process to serve");
    ranks_add(FIRST_JOB, &(struct bootstrap){0}, 0, CONTROL_DESCRIPTOR, -1);
}

/* What is left of the messages for the previous program must not follow the record. */
static void send_next_record(struct rank *rank, struct job_id id, struct host_share *share)
{
    queue_free(&rank->unsent);
    description_set_id(rank->bootstrap.description, id);
    if ((share->wakeup_fd_count > 0 || host_share_create(share, rank->bootstrap.wakeup_fd_count)) &&
        bootstrap_send_record(&rank->bootstrap, share, rank->control.descriptor))
        return;
    char *reason = format_text("cannot start its next MPI program: %s", strerror(errno));
    ranks_abort(&rank->join_state, reason);
    free(reason);
}

void ranks_start_next_program(struct reader *fields)
{
    int job = get_number(fields, 0, INT32_MAX);
    struct job_id id;
    get_raw(fields, &id, sizeof id);
    struct host_share share = {0};
    FOR_EACH (struct rank, rank, &ranks)
        if (rank->pid && rank->job == job && rank->control.descriptor >= 0 && !fields->failed)
            send_next_record(rank, id, &share);
    FOR_EACH (struct rank, rank, &ranks)
        if (rank->pid)
            description_close_file(rank->bootstrap.description);
    if (share.wakeup_fd_count > 0)
        host_share_close(&share);
}

/* Finds the rank that a frame names. NULL if it has ended. */
static struct rank *get_rank(struct reader *fields)
{
    int job = get_number(fields, 0, INT32_MAX);
    int number = get_number(fields, 0, RANK_LIMIT);
    FOR_EACH (struct rank, rank, &ranks)
        if (rank->job == job && rank->number == number)
            return rank;
    return NULL;
}

void ranks_pass_message(struct reader *fields)
{
    struct rank *rank = get_rank(fields);
    struct reader message = get_bytes(fields);
    if (rank && rank->control.descriptor >= 0) {
        put_bytes(&rank->unsent.writer, message.next, message.left);
        send_messages(rank);
    }
}

/* A PMI client reads each reply before its next request, so the socket has room for the reply. */
void ranks_pass_pmi_reply(struct reader *fields)
{
    struct rank *rank = get_rank(fields);
    struct reader reply = get_bytes(fields);
    if (rank && send(rank->pmi.descriptor, reply.next, reply.left, 0) != (ssize_t)reply.left)
        watch_close(&rank->pmi);
}

void ranks_send_process_states(void)
{
    FOR_EACH (struct rank, rank, &ranks) {
        size_t start = agent_begin_frame(FRAME_PROCESS_STATE, rank->job, rank->number);
        process_state_put(agent.to_head, rank->pid, &rank->vitals);
        frame_end(agent.to_head, start);
    }
}

/* The rank's messages and output are forwarded first, so that they reach the head before its exit does. */
void ranks_end(struct rank_processes *processes)
{
    struct rank *rank = CONTAINER_OF(processes, struct rank, processes);
    streams_drain(rank->job, rank->number);
    read_messages(rank);
    read_pmi_requests(&rank->pmi);
    end_rank(rank, processes->wait_status);
}

bool ranks_child_ended(pid_t pid, int wait_status)
{
    FOR_EACH (struct rank, rank, &ranks) {
        if (rank->pid == pid && !rank->processes.has_command_ended) {
            read_messages(rank);
            if (rank_signals_command_ended(&rank->processes, wait_status))
                ranks_end(&rank->processes);
            return true;
        }
    }
    return false;
}

int ranks_count(void)
{
    return rank_count;
}

bool ranks_include_job(int job)
{
    FOR_EACH (struct rank, rank, &ranks)
        if (rank->job == job)
            return true;
    return false;
}

bool ranks_have_ended(void)
{
    return child_count == 0;
}
