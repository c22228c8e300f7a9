/* The errors and warnings of --check. Findings with the same headline are merged and counted. */
#pragma once

#include "os/compiler.h"
#include "wire/observation_protocol.h"

/* The first of its kind goes to mpiexec at once, with its example, which may be empty. Without mpiexec it is
 * printed. */
void finding_add(enum severity severity, const char *example, const char *headline_format, ...)
    PRINTF_LIKE(3);

/* Sends the counts that mpiexec does not have yet. Even an empty report shows that the rank was checked. */
void findings_report(void);
