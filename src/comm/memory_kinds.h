/* The info keys mpi_memory_alloc_kinds and mpi_assert_memory_alloc_kinds. They only inform: every buffer of a
 * supported kind works whatever was requested or asserted. Windows and files use their private communicator.
 */
#pragma once

#include "engine/comm_state.h"

#define MEMORY_KINDS_KEY "mpi_memory_alloc_kinds"

/* Keeps the assertion in `info`, unless there is none or it names a kind that is not supported. */
int memory_kinds_keep_assertion(struct comm *comm, const struct info *info);

/* Both set keys of `info`. NULL stands for the world model's session. */
int memory_kinds_of_session(const struct session *session, struct info *info);
int memory_kinds_of_comm(const struct comm *comm, struct info *info);
