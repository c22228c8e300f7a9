/* Makes an intercommunicator of two groups whose roots alone can reach each other. */
#pragma once

#include "engine/comm_state.h"
#include "object/info.h"
#include "wire/codec.h"

/* The root's part: it checks its arguments, gives `own` to the other root, and appends what that one gave. */
typedef int root_errand(void *subject, const struct writer *own, struct writer *other);

/* Collective over `comm`. An error of the errand becomes that of every rank. */
int connect_groups(struct comm *comm, int root, root_errand *errand, void *subject, struct comm **result);

/* Each rank of an intercommunicator's larger group has one partner in the other, and all ranks have some.
 * This swaps an empty message with them, unless they have finalized. It leaves every rank with a connection
 * whose end tells it of the other group's death. */
int salute_partners(struct comm *comm);

/* For an info argument that matters at the root alone. MPI_INFO_NULL gives NULL. */
int check_root_info(MPI_Info handle, const char *name, struct info **info);
