/* What /proc says of the state and the signals of this host's processes. */
#pragma once

#include <sys/types.h>

#include "mpiexec/common/support.h"

struct process_entry {
    pid_t pid;
    pid_t parent;
    char name[16];
    char state;       /* as ps shows it */
    uint64_t ignored; /* sets of signals (common/signals.h) */
    uint64_t handled; /* caught, or blocked for sigwait or a signalfd */
};

/* False if the process has ended, or /proc hides it. */
bool process_table_read(pid_t pid, struct process_entry *entry);

/* Calls `visit` with each process and its process group. */
void process_table_for_each(void (*visit)(pid_t pid, pid_t group));

/* Whether the process is alive, and descends from this one. */
bool process_table_is_descendant(pid_t pid);
