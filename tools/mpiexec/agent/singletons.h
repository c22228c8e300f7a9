/* Keeps a job from running as N worlds of one rank, and ending with success.
 *
 * An MPI program that finds no launcher starts as a singleton. Under a rank that is a mistake, which fails
 * the job:
 *
 * - Dunlin's library reports to the agent if it has a rank's variables but not its socket
 * (boot/inherited_socket.c).
 * - Open MPI's library fails at CONTROL_GUARD, and MPICH's joins by PMI.
 * - Where a wrapper has cleared those variables, the agent finds the process among the rank's descendants.
 * - What a daemon starts without them is out of sight, so its client's command is the only evidence.
 */
#pragma once

#include <sys/types.h>

#include "base/list.h"
#include "mpiexec/common/support.h"
#include "wire/control_protocol.h"

/* How far a rank has come. It starts as all zeros. */
struct joining {
    struct link link;
    bool has_joined; /* ranks.c keeps these two */
    bool is_in_mpi;
    bool is_guarded;
    pid_t pid;                 /* 0 unless it is watched */
    ino_t inode;               /* of the rank's end of its socket */
    const char *daemon_client; /* that it was seen to run, or NULL */
};

/* Returns NULL, or why a rank with this command could never join, from malloc. */
char *singletons_check_command(const struct words *command);

/* For a rank whose other variables are set. A guarded one may run another MPI, and has peers. */
void singletons_set_variables(struct words *environment, const struct words *command, int rank_socket,
                              bool is_guarded);

void singletons_watch(struct joining *joining, pid_t pid, int rank_socket, bool is_guarded);

/* Comes before the head hears of the rank's end. */
void singletons_end_watch(struct joining *joining, bool has_succeeded);
