/* Detects ranks that run as singletons, so that a job does not succeed as N worlds of one rank.
 *
 * An MPI program that finds no launcher starts as a singleton. Under mpiexec that is an error, and fails the
 * job:
 *
 * - Dunlin's library reports to the agent if it has a rank's variables but not its socket
 *   (boot/inherited_socket.c).
 * - Open MPI's library fails at CONTROL_GUARD, and MPICH's joins by PMI.
 * - If a wrapper has cleared those variables, the agent finds the process among the rank's descendants.
 * - A process that a daemon starts is no descendant, so the agent looks for the daemon's client instead.
 */
#pragma once

#include <sys/types.h>

#include "base/list.h"
#include "mpiexec/common/support.h"
#include "wire/control_protocol.h"

/* Whether a rank has joined its job. It starts as all zeros. */
struct join_state {
    struct link link;
    bool has_joined; /* ranks.c updates this and is_in_mpi */
    bool is_in_mpi;
    bool is_guarded;
    pid_t pid;                 /* 0 unless it is watched */
    ino_t inode;               /* of the rank's end of its socket */
    const char *daemon_client; /* such as docker, if the rank was seen to run one; or NULL */
};

/* Returns NULL, or why a rank with this command could never join, from malloc. */
char *singletons_check_command(const struct words *command);

/* Call it after the rank's other variables are set. A rank is guarded if it has peers and may load another
 * MPI. */
void singletons_set_variables(struct words *environment, const struct words *command, int rank_socket,
                              bool is_guarded);

void singletons_watch(struct join_state *state, pid_t pid, int rank_socket, bool is_guarded);

/* Call it before the rank's end is reported, so that its abort reaches the head first. */
void singletons_end_watch(struct join_state *state, bool has_succeeded);
