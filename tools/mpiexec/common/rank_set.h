/* A set of ranks as a user writes it: "all", "none", or numbers and ranges, as in "2-4,6". */
#pragma once

#include "mpiexec/common/support.h"

bool rank_set_is_valid(const char *set);

/* These take a valid set. The greatest rank that "all" or "none" names is -1. */
bool rank_set_contains(const char *set, int rank);
int rank_set_greatest(const char *set);
