/* Makes an intercommunicator of two groups whose roots alone can reach each other. */
#pragma once

#include "engine/comm_state.h"
#include "object/info.h"
#include "wire/codec.h"

/* The root's part: it checks its arguments, gives `own` to the other root, and appends what that one gave. */
typedef int root_exchange(void *subject, const struct writer *own, struct writer *other);

/* Collective over `comm`. An error of `exchange` becomes that of every rank. */
int join_groups(struct comm *comm, int root, root_exchange *exchange, void *subject, struct comm **result);

/* Each rank of an intercommunicator's larger group has one partner in the other, so every rank has at least
 * one. This exchanges an empty message with the partners that have not finalized. Every rank then has a
 * connection that breaks if the other group dies. */
int ping_partners(struct comm *comm);

/* For an info argument that matters at the root alone. MPI_INFO_NULL gives NULL. */
int check_root_info(MPI_Info handle, const char *name, struct info **info);
