/* The server of PMI-1, for programs that bring an MPICH of their own. Nothing here does I/O.
 *
 * A request is a line of "key=value" words. Each gets one line in reply, a barrier once all ranks are in it.
 */
#pragma once

#include "mpiexec/head/supervisor.h"

/* Takes the next bytes from a rank, which need not be whole lines. */
void pmi_server_receive(struct supervisor *supervisor, struct launch *launch, int rank, struct reader bytes);

/* Whether the job has ranks of both Dunlin and another MPI, which cannot reach each other. */
bool pmi_server_has_mixed_ranks(const struct launch *launch);

void pmi_server_free(struct launch *launch);
