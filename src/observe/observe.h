/* Watches a job for mpiexec's --profile, --trace and --check. When they are off, nothing here runs. */
#pragma once

/* As the library starts and stops. `thread_level` is where it keeps the level that it provides. */
int observe_start(const _Atomic int *thread_level);
void observe_finish(void);
