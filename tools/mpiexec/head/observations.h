/* Gathers what the ranks of observed jobs report (wire/observation_protocol.h), and prints it at the end. */
#pragma once

#include "mpiexec/head/supervisor.h"

/* Any bytes may come in. */
void observations_receive(struct supervisor *supervisor, const struct launch *launch, int rank,
                          struct reader message);

/* Frees everything. */
void observations_finish(struct supervisor *supervisor, struct sink *sink);
