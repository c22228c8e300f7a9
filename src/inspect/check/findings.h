/* What the checks have found. Findings with the same headline are one, with a count. */
#pragma once

#include "os/compiler.h"
#include "wire/observation_protocol.h"

/* The first of its kind goes to mpiexec at once, with its example, which may be empty. Without mpiexec it is
 * printed. */
void finding_add(enum severity severity, const char *example, const char *headline_format, ...)
    PRINTF_LIKE(3);

/* Sends the counts that mpiexec does not have yet. Even without any, it shows that the rank was checked. */
void findings_report(void);
