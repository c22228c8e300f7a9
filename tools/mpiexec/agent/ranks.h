/* The ranks that run on this host: their sockets, their signals and their ends. */
#pragma once

#include <sys/types.h>

#include "mpiexec/agent/singletons.h"
#include "mpiexec/link/frame.h"

/* Takes over the sockets; the one for PMI may be -1. The process leads a group of its own. The result is for
 * singletons_watch. */
struct joining *ranks_add(int job, int number, pid_t pid, int socket, int pmi_socket);

/* Brings has_joined and is_in_mpi up to date. */
void ranks_read_from(struct joining *joining);

/* Fails the rank's job. The reason continues "rank 3 on node2". */
void ranks_abort(struct joining *joining, const char *reason);

/* Adds the process that started this mpiexec. It is never signalled, and ends when its socket does. */
void ranks_adopt(void);

/* Tells the head what became of a rank, and frees the text. */
void ranks_report_end(int job, int number, int status, char *what_happened);

/* Act on a FRAME_TO_RANK and on a FRAME_PMI_REPLY. */
void ranks_pass_message(struct reader *fields);
void ranks_pass_pmi_reply(struct reader *fields);

/* Acts on a FRAME_LOOK. */
void ranks_look(void);

void ranks_signal(int job, int signal_number);

/* Tells of a child that has been reaped. False if it was not a rank. */
bool ranks_child_ended(pid_t pid, int wait_status);

int ranks_count(void);

/* Whether all that this agent started have. */
bool ranks_have_ended(void);
