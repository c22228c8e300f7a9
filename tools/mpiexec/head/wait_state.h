/* What can be said about one rank, from its note and from the agent's look at its process. */
#pragma once

#include <stdio.h>

#include "mpiexec/head/supervisor.h"

struct wait_state {
    const char *state; /* one of the words that docs/debugging.md lists */
    bool is_waiting;
    const char *call; /* the one that it waits in, or else the latest that left its name; or NULL */
    int64_t duration;
    /* The duration is that since its last long wait. Nothing tells when it took on its state or made a call.
     */
    bool is_between_waits;
};

struct wait_state wait_state_of(const struct supervisor *supervisor, const struct member *member);

/* The first job's command line, from malloc. */
char *wait_state_command(const struct supervisor *supervisor);
