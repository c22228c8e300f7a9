/* The hosts that a batch scheduler has granted, and its command for starting a process on one of them.
 *
 * To add a scheduler, define its struct scheduler in a file of this folder, and add a row to the table in
 * allocation.c.
 */
#pragma once

#include "mpiexec/allocation/hostlist.h"

/* For a scheduler whose command passes its own environment on, in which mpiexec can put a secret. */
#define SECRET_VARIABLE "MPIEXEC_AGENT_SECRET"

struct allocation {
    const struct scheduler *scheduler; /* NULL outside an allocation */
    struct host_list hosts;
    char *launcher; /* the program that starts a process on one of them, or NULL for ssh */
};

struct scheduler {
    const char *name;

    /* Fills in the hosts, and the launcher if it is there. Outside this scheduler's jobs it adds no host.
     * Returns NULL, or what is wrong, from malloc. */
    char *(*read)(struct allocation *allocation);

    /* Adds the words that go between the launcher and the agent's program, which no shell may interpret. */
    void (*add_arguments)(struct words *command, const struct host_entry *host);

    /* The launcher carries any bytes to and from the agent's standard streams, without delay, and passes on
     * mpiexec's environment. Otherwise the agent calls back over TCP (callback.h). */
    bool carries_streams;

    /* Where an agent that calls back finds the secret that it shares with mpiexec: a variable that the
     * scheduler sets, SECRET_VARIABLE, or NULL for a line on its standard input. */
    const char *secret_variable;

    /* The start of the names of the variables that the scheduler sets anew for each process. */
    const char *variable_prefix;

    /* Hosts outside the allocation are left to the launcher to refuse, instead of being reached by ssh. */
    bool takes_any_host;
};

/* Returns NULL, or what is wrong, from malloc; the allocation is then empty. */
char *allocation_read(struct allocation *allocation, const char *own_name);

/* For the schedulers' files. */

/* NULL if the variable is unset or empty. */
const char *allocation_variable(const char *name);

/* Adds the hosts of the file that a variable names. Returns NULL, or what is wrong, from malloc. */
char *allocation_read_file(struct host_list *hosts, const char *variable, host_line_parser *parse_line);

/* The path of a program in the folder, which may be NULL, or else on the PATH. From malloc, or NULL. */
char *allocation_find_program(const char *name, const char *folder);

/* What a fixed shell command prints, from malloc. NULL if it fails. */
char *allocation_ask(const char *command);
