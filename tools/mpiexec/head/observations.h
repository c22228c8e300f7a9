/* Collects the ranks' data for --check, --profile and --trace, and prints the results at the end. */
#pragma once

#include "mpiexec/head/supervisor.h"

/* The message (wire/observation_protocol.h) may be malformed. */
void observations_receive(struct supervisor *supervisor, const struct launch *launch, int rank,
                          struct reader message);

/* Frees everything. */
void observations_finish(struct supervisor *supervisor, struct sink *sink);
