/* Sums up a job's profile (--profile), and formats it as tables. Times are in nanoseconds. */
#pragma once

#include "mpiexec/common/support.h"

struct cost {
    double calls;
    double time;
    double waited;
};

struct profile *profile_create(int size);
void profile_free(struct profile *profile);

void profile_add_elapsed(struct profile *profile, int rank, double time);
void profile_add_calls(struct profile *profile, int rank, const char *function, struct cost cost);
void profile_add_wait(struct profile *profile, int rank, int awaited, double time);

/* From malloc, or NULL if no time has passed. `job_name` follows "4 ranks". Nothing may be added
 * afterwards. */
char *profile_format(struct profile *profile, const char *job_name);
