/* Watches a job for mpiexec's --profile, --trace and --check. When they are off, nothing here runs. */
#pragma once

#include <stdbool.h>

/* As the library starts and stops. The function says whether threads may call MPI at the same time. */
int observe_start(bool (*allows_other_callers)(void));
void observe_finish(void);
