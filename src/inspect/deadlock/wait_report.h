/* The text that describes a blocked rank in a deadlock report and in `dunlin status`. */
#pragma once

#include <stdio.h>

#include "engine/wait.h"

/* Writes lines that say what the wait is for, what else is pending, which messages nearly match and which
 * locks the process holds. `all` has the waits of its threads, or is empty. Processes are named by their rank
 * in their job, and one of this job follows WAIT_REPORT_RANK_MARK (wire/control_protocol.h). */
void wait_report_write(FILE *text, const struct wait *wait, const struct list *all);
