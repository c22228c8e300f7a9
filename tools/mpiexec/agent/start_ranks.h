/* Starts a job's ranks on this host: finds each program, sets its environment and runs it. */
#pragma once

#include "mpiexec/link/frame.h"

/* Handles FRAME_START. A rank that cannot start is reported as ended, and so is each one after it. */
void start_job(struct reader *fields);
