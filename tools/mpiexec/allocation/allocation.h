/* The hosts that a batch scheduler has granted, and its command for starting a process on one of them.
 *
 * To add a scheduler, define its struct scheduler in a file of this folder, and add a row to the table in
 * allocation.c.
 */
#pragma once

#include "mpiexec/allocation/hostlist.h"

/* Carries the agent's secret if the scheduler's command forwards its environment. */
#define SECRET_VARIABLE "MPIEXEC_AGENT_SECRET"

struct allocation {
    const struct scheduler *scheduler; /* NULL outside an allocation */
    struct host_list hosts;
    char *launcher; /* the program that starts a process on one of them, or NULL for ssh */
};

struct scheduler {
    const char *name;

    /* Fills in the hosts, and the launcher if it is installed. Adds no host outside this scheduler's jobs.
     * Returns NULL, or an error message from malloc. */
    char *(*read)(struct allocation *allocation);

    /* Adds the launcher's arguments that precede the agent's program. The launcher must not use a shell. */
    void (*add_arguments)(struct words *command, const struct host_entry *host);

    /* True if the launcher relays the agent's standard streams unbuffered and unchanged, and forwards
     * mpiexec's environment. Otherwise the agent connects back over TCP (link/callback.h). */
    bool carries_streams;

    /* Where an agent that calls back finds the secret that it shares with mpiexec: a variable that the
     * scheduler sets, SECRET_VARIABLE, or NULL for a line on its standard input. */
    const char *secret_variable;

    /* The prefix of the variables that the scheduler sets for each process. */
    const char *variable_prefix;

    /* True if the launcher, not ssh, is also used for hosts outside the allocation, so it can refuse them. */
    bool takes_any_host;
};

/* Returns NULL, or an error message from malloc; the allocation is then empty. */
char *allocation_read(struct allocation *allocation, const char *own_name);

/* Helpers for the schedulers. */

/* NULL if the variable is unset or empty. */
const char *allocation_variable(const char *name);

/* Adds the hosts of the file that a variable names. Returns NULL, or an error message from malloc. */
char *allocation_read_file(struct host_list *hosts, const char *variable, host_line_parser *parse_line);

/* The path of a program in the folder, which may be NULL, or else on the PATH. From malloc, or NULL. */
char *allocation_find_program(const char *name, const char *folder);

/* What a fixed shell command prints, from malloc. NULL if it fails. */
char *allocation_query(const char *command);
