/* Gives a collective call the same outcome on every rank. */
#pragma once

#include "engine/comm.h"

/* A barrier that fails on all ranks if it is given an error on any. A rank keeps its own error; the others
 * get the class and the explanation of the lowest rank that has one. */
int agree_on_outcome(struct comm *comm, int error);

/* The same, and fails with MPI_ERR_NOT_SAME unless all ranks give the same value. */
int agree_on_value(struct comm *comm, int error, int64_t value, const char *name);
