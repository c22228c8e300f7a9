/* A rank's state, derived from the wait that it reported and from the agent's samples of its process. */
#pragma once

#include <stdio.h>

#include "mpiexec/head/supervisor.h"

struct wait_state {
    const char *state; /* one of the words that docs/debugging.md lists */
    bool is_waiting;
    const char *call; /* the call that it waits in, or else the latest that recorded its name; or NULL */
    int64_t duration;
    /* The duration is the time since its last long wait, as it is not known when the present state began. */
    bool is_between_waits;
};

struct wait_state wait_state_of(const struct supervisor *supervisor, const struct member *member);

/* The first job's command line, from malloc. */
char *wait_state_command(const struct supervisor *supervisor);
