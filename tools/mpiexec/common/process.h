/* Starting, finding and ending processes. */
#pragma once

#include <sched.h>
#include <sys/types.h>

#include "mpiexec/common/support.h"

struct cpu_mask {
    cpu_set_t sets[16];
};

struct recipe {
    const char *program; /* looked up in mpiexec's PATH unless it has a slash */
    char **words;
    char **environment;
    const char *folder; /* or NULL */
    int streams[3];
    int control;                 /* becomes CONTROL_DESCRIPTOR; or -1 */
    int pmi;                     /* becomes CONTROL_PMI_DESCRIPTOR; or -1 */
    const struct cpu_mask *cpus; /* or NULL */
    /* Otherwise it stays in ours, where it can ask for a password, and ignores the signals that mpiexec
     * passes on. */
    bool has_own_group;
    bool dies_with_parent;
};

/* Notes the signal mask and descriptor limit that children are to get back, then raises the limit, and blocks
 * the signals of broken pipes and of reading in the background. */
void process_prepare(bool is_remote);

int process_descriptor_limit(void);

/* Returns once the program runs; -1 with errno set if it cannot. */
pid_t process_start(const struct recipe *recipe);

/* As in "exited with status 3", from malloc. Gives the status that a shell would. */
char *process_describe_end(int wait_status, int *status);

/* Kills and reaps every descendant, but for the children in the spared session, and theirs. The caller is a
 * subreaper, so none escapes by leaving its group, its session or its parent. */
void process_sweep(pid_t spared_session);
