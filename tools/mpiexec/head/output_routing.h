/* Labels the ranks' output as the options say, and sends it to files, to mpiexec's own streams, or to both.
 */
#pragma once

#include "mpiexec/head/supervisor.h"
#include "mpiexec/report/output_pattern.h"

/* Tries the first rank's files before anything starts. Returns NULL, or an error message from malloc. */
char *output_prepare(const struct supervisor *supervisor);

/* The origin's job, rank, stream, size and pid must be set. `host` is the one that sent the frame. */
void output_route(struct supervisor *supervisor, struct origin origin, int host, struct reader bytes);

/* Fails the job if a file has failed. Call it before each wait. Returns when to call it again at the latest.
 */
int64_t output_progress(struct supervisor *supervisor);

/* Ends every rank's output. */
void output_finish(struct supervisor *supervisor);
