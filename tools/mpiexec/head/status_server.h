/* The head's end of wire/status_protocol.h. */
#pragma once

#include "mpiexec/head/supervisor.h"

/* A job runs as well without a desk, so failure is silent. */
void desk_open(struct supervisor *supervisor);

/* Answers the clients whose survey is done. Call it after supervisor_tend. */
void desk_tend(void);

void desk_close(void);
