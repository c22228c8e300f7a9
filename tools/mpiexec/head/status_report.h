/* The latest survey (deadlock_detector.h) in words. Each function returns a text from malloc, without a final
 * newline.
 */
#pragma once

#include "mpiexec/head/supervisor.h"

/* Ranks in the same state fold into ranges, and so do those whose partners are the same distance away. A
 * brief report leaves out the states that don't fit a screen. Without a heading it names the job. */
char *report_as_text(const struct supervisor *supervisor, const char *heading, bool is_brief);

char *report_as_json(const struct supervisor *supervisor);

/* The job's line for `dunlin ps`. It needs no survey. */
char *report_summary(const struct supervisor *supervisor);
