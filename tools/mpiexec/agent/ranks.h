/* The ranks on this host: forwards messages on their sockets, and reports their exits. */
#pragma once

#include <sys/types.h>

#include "mpiexec/agent/bootstrap_record.h"
#include "mpiexec/agent/rank_signals.h"
#include "mpiexec/agent/singletons.h"
#include "mpiexec/link/frame.h"

/* Takes ownership of the sockets; the one for PMI may be -1. The process must lead its own process group. The
 * caller passes the result to singletons_watch. */
struct join_state *ranks_add(int job, const struct bootstrap *bootstrap, pid_t pid, int socket,
                             int pmi_socket);

/* Reads the rank's pending messages, which updates has_joined and is_in_mpi. */
void ranks_update_join_state(struct join_state *state);

/* Fails the rank's job. The reason continues "rank 3 on node2". */
void ranks_abort(struct join_state *state, const char *reason);

/* Adds the singleton that started this mpiexec. It is never signalled, and counts as ended when its socket
 * closes. */
void ranks_adopt(void);

/* Reports a rank's end to the head, and frees the text. */
void ranks_report_end(int job, int number, int status, char *what_happened);

/* These handle FRAME_NEXT_PROGRAM, FRAME_TO_RANK and FRAME_PMI_REPLY. */
void ranks_start_next_program(struct reader *fields);
void ranks_pass_message(struct reader *fields);
void ranks_pass_pmi_reply(struct reader *fields);

/* Sends the head a FRAME_PROCESS_STATE for each rank. */
void ranks_send_process_states(void);

/* Reports the end of a rank whose command has ended. */
void ranks_end(struct rank_processes *processes);

/* Handles a child that has been reaped. Returns false if it was not a rank. */
bool ranks_child_ended(pid_t pid, int wait_status);

int ranks_count(void);
bool ranks_include_job(int job);

/* Whether all ranks that this agent started have ended. */
bool ranks_have_ended(void);
