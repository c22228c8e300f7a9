/* Starts the job of the command line, once the hosts whose topologies the head needs have reported them.
 *
 * Most jobs need none, and start at once: their agents bind the ranks. The head needs a topology where it
 * decides how many ranks a host gets, and to show the map. Nothing here does I/O.
 */
#pragma once

#include "mpiexec/head/supervisor.h"

/* Takes ownership of the specification. Returns NULL, or an error message from malloc. */
char *first_job_start(struct supervisor *supervisor, struct job_spec *spec);

/* Call it when a topology has come while the job waits. */
void first_job_resume(struct supervisor *supervisor);
void first_job_lose_host(struct supervisor *supervisor, int host, const char *reason);

/* Whether it waits for topologies still. It gives up once mpiexec is to end. */
bool first_job_is_waiting(struct supervisor *supervisor);
