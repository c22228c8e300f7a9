/* Formats the latest snapshot (deadlock_detector.h), for `dunlin status`, `dunlin ps`, and the reports of
 * deadlocks and timeouts. Each function returns a text from malloc, without a final newline. */
#pragma once

#include "mpiexec/head/supervisor.h"

/* Ranks are grouped if they are in the same state, or differ only in partners at the same offset. A brief
 * report leaves out the groups that do not fit a screen. The default heading names the job. */
char *report_as_text(const struct supervisor *supervisor, const char *heading, bool is_brief);

char *report_as_json(const struct supervisor *supervisor);

/* The job's line for `dunlin ps`. It needs no snapshot. */
char *report_summary(const struct supervisor *supervisor);
