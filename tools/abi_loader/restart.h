/* Re-executes the program that is being loaded with a changed environment, for auto_redirect.c. A function
 * that restarts returns only if that is impossible or not needed. */
#pragma once

#include <stddef.h>

/* The auditor's path in LD_AUDIT, or NULL. The other functions may be called only if it was found. */
const char *restart_find_auditor(void);

/* Takes the auditor out of the environment that the program will see. */
void restart_hide_auditor(void);

/* Restarts without the auditor, and with its folder at the front of LD_LIBRARY_PATH. */
void restart_without_auditor(void);

/* Restarts without the variables that replace Open MPI or make it fail. */
void restart_with_open_mpi(void);

/* Restarts if GLIBC_TUNABLES asks for less optional static thread-local storage. */
void restart_for_tls(size_t bytes);

/* If the program is `env -i`, restarts it with assignments that let another MPI's programs join the job. */
void restart_env_with_job_variables(void);
