/* How auto_redirect.c changes the environment of the program that is being loaded. A restart runs the same
 * program anew in the same process, and returns only if that is impossible or needless. */
#pragma once

#include <stddef.h>

/* The auditor's path in LD_AUDIT, or NULL. The functions below are for after this one has found it. */
const char *restart_find_auditor(void);

/* Takes the auditor out of the environment that the program will see. */
void restart_hide_auditor(void);

/* The auditor's folder takes its place, at the front of LD_LIBRARY_PATH. */
void restart_without_auditor(void);

/* Leaves nothing that stands in for Open MPI, or stops it. */
void restart_with_open_mpi(void);

/* Restarts if GLIBC_TUNABLES asks for less optional static thread-local storage. */
void restart_for_tls(size_t bytes);

/* If the program is `env -i`, has it set the variables that lead another MPI's programs to the job. */
void restart_env_with_job_variables(void);
