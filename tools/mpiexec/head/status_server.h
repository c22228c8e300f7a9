/* Serves `dunlin ps` and `dunlin status` (wire/status_protocol.h). */
#pragma once

#include "mpiexec/head/supervisor.h"

/* A job runs as well without a status server, so failure is silent. */
void status_server_open(struct supervisor *supervisor);

/* Answers the clients whose snapshot is complete. Call it after supervisor_progress. */
void status_server_progress(void);

void status_server_close(void);
