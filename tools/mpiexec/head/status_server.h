/* The head's end of wire/status_protocol.h. */
#pragma once

#include "mpiexec/head/supervisor.h"

/* A job runs as well without a status server, so failure is silent. */
void status_server_open(struct supervisor *supervisor);

/* Answers the clients whose survey is done. Call it after supervisor_tend. */
void status_server_tend(void);

void status_server_close(void);
