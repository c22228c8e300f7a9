/* What can be said about one rank, from its note and from the agent's look at its process. */
#pragma once

#include <stdio.h>

#include "supervisor.h"

struct standing {
    const char *state; /* one of the words that docs/debugging.md lists */
    bool is_waiting;
    const char *call; /* the one that it waits in, or else its latest; or NULL */
    int64_t duration;
};

struct standing standing_of(const struct supervisor *supervisor, const struct member *member);

/* The first job's command line, from malloc. */
char *standing_command(const struct supervisor *supervisor);
