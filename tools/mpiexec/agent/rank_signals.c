#include "mpiexec/agent/rank_signals.h"

#include <sys/wait.h>
#include <unistd.h>

#include "mpiexec/agent/agent.h"
#include "mpiexec/agent/ranks.h"
#include "mpiexec/common/event_loop.h"
#include "mpiexec/common/process.h"
#include "mpiexec/common/signals.h"

#define TIME_TO_TERMINATE (500 * MILLISECOND)
#define TIME_FOR_HEAD (5 * SECOND)
#define REVIEW_INTERVAL (100 * MILLISECOND)

static struct list ranks;
static int64_t review_time = FOREVER;

/* A rank that a scheduler has signalled may have run its handler, and now ignore the signal. */
static int64_t own_signal_time = FOREVER;

/* The head answers a signal that ends the job, unless the job is to outlast this host. */
static bool may_ranks_have_signal(const struct rank_processes *processes)
{
    return own_signal_time != FOREVER &&
           (processes->ending_signal || loop_now() < own_signal_time + TIME_FOR_HEAD);
}

void rank_signals_add(struct rank_processes *processes, int job, int rank, pid_t command)
{
    *processes = (struct rank_processes){.job = job, .rank = rank, .command = command};
    list_append(&ranks, &processes->link);
}

/* 0 unless the program lives, in a group of its own. */
static pid_t find_program_group(const struct rank_processes *processes)
{
    pid_t group = processes->program ? getpgid(processes->program) : -1;
    bool is_apart = group > 0 && group != processes->command && group != getpgrp();
    return is_apart && process_table_is_descendant(processes->program) ? group : 0;
}

void rank_signals_remove(struct rank_processes *processes, bool is_in_mpi)
{
    if (is_in_mpi && processes->program != processes->command &&
        process_table_is_descendant(processes->program))
        kill(processes->program, SIGKILL);
    list_remove(&ranks, &processes->link);
    free(processes->members);
    free(processes->handlers);
    free(processes->spared);
}

static void add_member(pid_t pid, pid_t group)
{
    struct process_entry entry;
    FOR_EACH (struct rank_processes, processes, &ranks) {
        if ((group != processes->command && group != processes->program_group) ||
            !process_table_read(pid, &entry))
            continue;
        processes->members = grow(processes->members, processes->member_count, sizeof entry);
        processes->members[processes->member_count++] = entry;
    }
}

static void survey(void)
{
    FOR_EACH (struct rank_processes, processes, &ranks) {
        free(processes->members);
        processes->members = NULL;
        processes->member_count = 0;
        processes->program_group = find_program_group(processes);
    }
    process_table_for_each(add_member);
}

static void signal_all(const struct rank_processes *processes, int number)
{
    pid_t program_group = find_program_group(processes);
    if (killpg(processes->command, number) != 0 && !processes->has_command_ended)
        kill(processes->command, number);
    if (program_group)
        killpg(program_group, number);
}

static const struct process_entry *find_member(const struct rank_processes *processes, pid_t pid)
{
    for (int i = 0; i < processes->member_count; i++)
        if (processes->members[i].pid == pid)
            return &processes->members[i];
    return NULL;
}

static bool wraps_program(const struct rank_processes *processes, pid_t pid)
{
    for (const struct process_entry *each = find_member(processes, processes->program); each;
         each = find_member(processes, each->parent))
        if (each->parent == pid)
            return true;
    return false;
}

/* Bash with a trap on EXIT catches every fatal signal, only to run that trap and die. `timeout` takes SIGALRM
 * for its own. */
static bool would_end_as_wrapper(const struct process_entry *member, int number)
{
    uint64_t unlikely_traps = signal_bit(SIGSEGV) | signal_bit(SIGVTALRM) | signal_bit(SIGXFSZ);
    return (member->handled & unlikely_traps) == unlikely_traps ||
           (number == SIGALRM && strcmp(member->name, "timeout") == 0);
}

/* False if the rank has neither an MPI program nor a process that handles the signal. */
static bool notify(const struct rank_processes *processes, int number)
{
    bool is_delivered = false;
    for (int i = 0; i < processes->member_count; i++) {
        const struct process_entry *member = &processes->members[i];
        bool is_spared = would_end_as_wrapper(member, number) && wraps_program(processes, member->pid);
        if (member->pid == processes->program || (member->handled & signal_bit(number) && !is_spared))
            is_delivered |= kill(member->pid, number) == 0;
    }
    return is_delivered;
}

/* The signals of job control are for all processes, as they are at a terminal. */
void rank_signals_send(int job, int number)
{
    bool notifies = number != SIGKILL && number != SIGINT && number != SIGTSTP && number != SIGCONT;
    if (notifies)
        survey();
    FOR_EACH (struct rank_processes, processes, &ranks)
        if ((job == ALL_JOBS || job == processes->job) && !(notifies && notify(processes, number)))
            signal_all(processes, number);
}

static void ask_for_time(struct rank_processes *processes)
{
    if (!processes->has_asked_for_time)
        frame_end(agent.to_head, agent_begin_frame(FRAME_TIME_WANTED, processes->job, processes->rank));
    processes->has_asked_for_time = true;
}

/* A program that saves may need those beside it, such as the `tee` that reads its output. */
static void signal_all_but_helpers(struct rank_processes *processes, int number)
{
    for (int i = 0; i < processes->member_count; i++) {
        const struct process_entry *member = &processes->members[i];
        if (member->handled & signal_bit(number) || wraps_program(processes, member->pid)) {
            kill(member->pid, number);
            continue;
        }
        processes->spared = grow(processes->spared, processes->spared_count, sizeof(pid_t));
        processes->spared[processes->spared_count++] = member->pid;
    }
}

/* They get the signal half a second after the program's end, which lets a pipeline drain. */
static void review_spared(struct rank_processes *processes, int64_t now)
{
    if (find_member(processes, processes->program))
        processes->kill_time = now + TIME_TO_TERMINATE;
    if (!has_passed(processes->kill_time, now))
        return;
    for (; processes->spared_count > 0; processes->spared_count--)
        if (find_member(processes, processes->spared[processes->spared_count - 1]))
            kill(processes->spared[processes->spared_count - 1], processes->ending_signal);
}

/* A stopped process is continued, so that it can act on the signal. */
static void terminate(struct rank_processes *processes, int number)
{
    bool is_stopped = false;
    for (int i = 0; i < processes->member_count; i++) {
        const struct process_entry *member = &processes->members[i];
        is_stopped |= member->state == 'T';
        if (!(member->handled & signal_bit(number)))
            continue;
        processes->handlers = grow(processes->handlers, processes->handler_count, sizeof(pid_t));
        processes->handlers[processes->handler_count++] = member->pid;
        ask_for_time(processes);
    }
    const struct process_entry *program = find_member(processes, processes->program);
    if (program && program->handled & signal_bit(number))
        signal_all_but_helpers(processes, number);
    else
        signal_all(processes, number);
    if (is_stopped)
        signal_all(processes, SIGCONT);
    processes->ending_signal = number;
    processes->kill_time = loop_now() + TIME_TO_TERMINATE;
}

static bool has_several_jobs(void)
{
    FOR_EACH (struct rank_processes, processes, &ranks)
        if (processes->job != CONTAINER_OF(ranks.first, struct rank_processes, link)->job)
            return true;
    return false;
}

/* A rank reports the death of another job's as an error. So they stand still until all have the signal. */
void rank_signals_terminate(int job, int number)
{
    survey();
    bool holds_ranks = job == ALL_JOBS && has_several_jobs();
    FOR_EACH (struct rank_processes, processes, &ranks)
        if (holds_ranks && !processes->ending_signal)
            signal_all(processes, SIGSTOP);
    FOR_EACH (struct rank_processes, processes, &ranks)
        if ((job == ALL_JOBS || job == processes->job) && !processes->ending_signal)
            terminate(processes, number);
    FOR_EACH (struct rank_processes, processes, &ranks)
        if (holds_ranks)
            signal_all(processes, SIGCONT);
    review_time = earlier(review_time, loop_now() + REVIEW_INTERVAL);
}

void rank_signals_expect_end(void)
{
    own_signal_time = loop_now();
}

/* A process that a debugger holds cannot act on the signal. */
static bool is_member_busy(const struct rank_processes *processes, const struct process_entry *member)
{
    if (may_ranks_have_signal(processes))
        return true;
    if (!processes->ending_signal)
        return member->pid == processes->program;
    for (int i = 0; i < processes->handler_count; i++)
        if (processes->handlers[i] == member->pid)
            return true;
    return !(member->ignored & signal_bit(processes->ending_signal)) && member->state != 't';
}

static bool is_busy(const struct rank_processes *processes)
{
    for (int i = 0; i < processes->member_count; i++)
        if (is_member_busy(processes, &processes->members[i]))
            return true;
    return false;
}

bool rank_signals_command_ended(struct rank_processes *processes, int wait_status)
{
    processes->has_command_ended = true;
    processes->wait_status = wait_status;
    bool was_signalled =
        processes->ending_signal || may_ranks_have_signal(processes) ||
        (WIFSIGNALED(wait_status) && signals_from_schedulers() & signal_bit(WTERMSIG(wait_status)));
    if (!was_signalled || (killpg(processes->command, 0) != 0 && !find_program_group(processes)))
        return true;
    review_time = loop_now();
    return false;
}

/* Returns whether the rank needs another review. */
static bool review(struct rank_processes *processes, int64_t now)
{
    if (processes->spared_count > 0)
        review_spared(processes, now);
    bool needs_time = is_busy(processes);
    if (processes->has_command_ended && !needs_time) {
        ranks_end(processes);
        return false;
    }
    if (processes->ending_signal && needs_time)
        ask_for_time(processes);
    else if (processes->ending_signal && has_passed(processes->kill_time, now))
        signal_all(processes, SIGKILL);
    return processes->ending_signal || processes->has_command_ended;
}

int64_t rank_signals_progress(int64_t now, bool has_reaped)
{
    if (review_time == FOREVER || !(has_reaped || has_passed(review_time, now)))
        return review_time;
    survey();
    review_time = FOREVER;
    FOR_EACH (struct rank_processes, processes, &ranks)
        if (review(processes, now))
            review_time = now + REVIEW_INTERVAL;
    return review_time;
}

/* A helper detaches with setsid or nohup. If mpiexec itself runs under nohup, all inherit that. */
static bool is_kept(pid_t pid)
{
    struct process_entry own;
    struct process_entry other;
    if (!agent.keeps_detached)
        return false;
    return getsid(pid) != getsid(0) ||
           (process_table_read(pid, &other) && process_table_read(getpid(), &own) &&
            other.ignored & ~own.ignored & signal_bit(SIGHUP));
}

void rank_signals_clean_up(void)
{
    rank_signals_send(ALL_JOBS, SIGKILL);
    process_kill_descendants(is_kept);
}
