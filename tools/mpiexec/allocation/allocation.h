/* The hosts that a batch scheduler has granted, and its command for starting a process on one of them.
 *
 * To add a scheduler, define its struct scheduler in a file of this folder, and add a row to the table in
 * allocation.c.
 */
#pragma once

#include "mpiexec/allocation/hostlist.h"
#include "mpiexec/link/agent_group.h"

/* Carries the agent's secret if the scheduler's command forwards its environment. */
#define SECRET_VARIABLE "MPIEXEC_AGENT_SECRET"

struct allocation {
    const struct scheduler *scheduler; /* NULL outside an allocation */
    struct host_list hosts;
    char *launcher; /* the program that starts a process on one of them, or NULL for ssh */

    /* This host, if mpiexec has only one task's share of it, so that the launcher must start its agent too.
     */
    const struct host_entry *confined_host;

    /* If mpiexec is the only task of a step, and no shell at a terminal: its host and its CPUs. */
    struct host_list task_hosts;
    int task_cpus;
};

struct scheduler {
    const char *name;

    /* Fills in the hosts, and the launcher if it is installed. Adds no host outside this scheduler's jobs.
     * Returns NULL, or an error message from malloc. */
    char *(*read)(struct allocation *allocation);

    /* Adds the launcher's arguments that precede the agent's program. The launcher must not use a shell. */
    void (*add_arguments)(struct words *command, const struct host_entry *host);

    /* NULL if the launcher is run once for each host. Either way agents connect back (link/callback.h). */
    const struct group_launcher *group_launcher;

    /* True if an agent starts with the environment that its ranks are to have. */
    bool provides_environment;

    /* Optional. Adds variables for a host's ranks, however its agent starts. The host is NULL outside the
     * allocation. */
    void (*add_variables)(struct words *variables, const struct allocation *allocation,
                          const struct host_entry *host);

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

/* Whether this is a pod. Kubernetes grants no hosts, but those of a host file may still be starting. */
bool allocation_is_kubernetes(void);

/* Helpers for the schedulers. */

/* NULL if the variable is unset or empty. */
const char *allocation_variable(const char *name);

/* Adds the hosts of the file that a variable names. Returns NULL, or an error message from malloc. */
char *allocation_read_file(struct host_list *hosts, const char *variable, host_line_parser *parse_line);

/* The path of a program in the folder, which may be NULL, or else on the PATH. From malloc, or NULL. */
char *allocation_find_program(const char *name, const char *folder);

/* What a fixed shell command prints, from malloc. NULL if it fails. */
char *allocation_query(const char *command);
