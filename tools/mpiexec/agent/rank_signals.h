/* Signals the processes of this host's ranks, and finds out which of them need time for a checkpoint.
 *
 * A rank's processes are the process group that its command leads, and the group of its MPI program, which a
 * wrapper such as `timeout` may have moved. A rank ends with its command, except that it outlasts a wrapper
 * which dies of a signal that the program handles.
 *
 * After the signal that ends a job, a rank is busy while it has a process that has survived that signal
 * without ignoring it. A rank that is not busy is killed after half a second. For a busy one the agent asks
 * the head for time, and the head sends SIGKILL when that is up.
 */
#pragma once

#include "base/list.h"
#include "mpiexec/agent/process_table.h"

struct rank_processes {
    struct link link;
    int job;
    int rank;
    pid_t command;
    pid_t program; /* the latest to call MPI_Init, or 0; ranks.c sets it */
    pid_t program_group;
    bool has_command_ended;
    int wait_status; /* the command's */

    struct process_entry *members; /* as of the latest survey */
    int member_count;

    int ending_signal; /* 0 until it has been sent */
    pid_t *handlers;   /* of that signal when it was sent; a handler may go on to ignore it */
    int handler_count;
    pid_t *spared; /* of that signal, while the program handles it */
    int spared_count;
    int64_t kill_time; /* unless it is busy */
    bool has_asked_for_time;
};

void rank_signals_add(struct rank_processes *processes, int job, int rank, pid_t command);

/* Kills an MPI program that the rank has left behind, if `is_in_mpi`: its peers are told that it has ended.
 */
void rank_signals_remove(struct rank_processes *processes, bool is_in_mpi);

/* These take a job or ALL_JOBS. A signal that only notifies spares the wrappers that would die of it. */
void rank_signals_send(int job, int number);
void rank_signals_terminate(int job, int number);

/* For a signal that ends the job, and that this agent got itself. The ranks may have got it too. */
void rank_signals_expect_end(void);

/* Returns whether the rank ends with its command. Otherwise rank_signals_progress calls ranks_end later. */
bool rank_signals_command_ended(struct rank_processes *processes, int wait_status);

/* Call it before each wait. Returns when to call it again at the latest. */
int64_t rank_signals_progress(int64_t now, bool has_reaped);

/* Kills and reaps all that the ranks have left running, except detached helpers under --keep-detached. */
void rank_signals_clean_up(void);
