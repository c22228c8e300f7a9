/* Starting, finding and ending processes. */
#pragma once

#include <sched.h>
#include <sys/types.h>

#include "mpiexec/common/support.h"

struct cpu_mask {
    cpu_set_t sets[16];
};

struct process_spec {
    const char *program; /* looked up in mpiexec's PATH unless it has a slash */
    char **words;
    char **environment;
    const char *folder; /* or NULL */
    int streams[3];
    int control;                 /* becomes CONTROL_DESCRIPTOR; or -1 */
    int pmi;                     /* becomes CONTROL_PMI_DESCRIPTOR; or -1 */
    const struct cpu_mask *cpus; /* or NULL */
    /* Without a process group of its own, the child can ask for a password at the terminal, and ignores the
     * signals that mpiexec forwards. */
    bool has_own_group;
    bool dies_with_parent;
};

/* Saves the signal mask and descriptor limit for children to inherit. Then raises the limit, and blocks
 * SIGPIPE, SIGXFSZ and SIGTTIN. */
void process_prepare(bool is_remote);

int process_descriptor_limit(void);

/* The read end of a pipe that holds one short line. */
int process_input_of(const char *line);

/* Returns once the program runs; -1 with errno set if it cannot. */
pid_t process_start(const struct process_spec *spec);

/* As in "exited with status 3", from malloc. Gives the status that a shell would. */
char *process_describe_end(int wait_status, int *status);

/* Kills and reaps all descendants, except the children that `is_spared` picks and their descendants. The
 * caller must be a subreaper, so that none escapes by leaving its group, session or parent. */
void process_kill_descendants(bool (*is_spared)(pid_t pid));
