/* Adds up where one job's time went, and lays it out as tables. Times are in nanoseconds. */
#pragma once

#include "mpiexec/common/support.h"

struct cost {
    double calls;
    double time;
    double waited;
};

struct profile *profile_create(int size);
void profile_free(struct profile *profile);

void profile_add_life(struct profile *profile, int rank, double time);
void profile_add_calls(struct profile *profile, int rank, const char *function, struct cost cost);
void profile_add_wait(struct profile *profile, int rank, int awaited, double time);

/* From malloc, or NULL if no time has passed. `job_name` follows "4 ranks". It ends the adding. */
char *profile_format(struct profile *profile, const char *job_name);
