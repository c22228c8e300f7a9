/* Libfabric's providers, and the libraries behind them, set variables and signal handlers as they start. This
 * undoes that. */
#pragma once

#include <signal.h>
#include <stdbool.h>

struct process_state {
    char **variables; /* the environment's own strings, which libc never frees */
    struct sigaction *actions;
};

/* False if memory ran out. */
bool process_state_save(struct process_state *state);
void process_state_restore(struct process_state *state);
