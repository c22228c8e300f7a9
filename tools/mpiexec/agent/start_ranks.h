/* Starting a job's ranks on this host. */
#pragma once

#include "mpiexec/link/frame.h"

/* Acts on a FRAME_START. A rank that cannot start is reported as ended, and so is each one after it. */
void start_job(struct reader *fields);
