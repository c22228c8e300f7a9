/* Watches a job for mpiexec's --profile, --trace and --check. When they are off, nothing here runs. */
#pragma once

#include <stdbool.h>

/* As the library starts and stops. */
int inspection_start(void);
void inspection_finish(void);
