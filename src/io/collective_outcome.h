/* Gives a collective call the same outcome on every rank. */
#pragma once

#include "engine/comm_state.h"

/* A barrier that fails on all ranks if it is given an error on any. A rank keeps its own error; the others
 * get the class and the explanation of the lowest rank that has one. */
int agree_on_outcome(struct comm *comm, int error);

/* Enough for the name of a representation, and a number. */
enum { AGREE_VALUE_LIMIT = 17 };

/* The same, and replaces each value with the least that any rank gave. */
int agree_on_least(struct comm *comm, int error, int64_t *values, int count);

/* As agree_on_outcome, and fails with MPI_ERR_NOT_SAME unless all ranks give the same values. */
int agree_on_values(struct comm *comm, int error, const int64_t *values, int count, const char *name);

static inline int agree_on_value(struct comm *comm, int error, int64_t value, const char *name)
{
    return agree_on_values(comm, error, &value, 1, name);
}
