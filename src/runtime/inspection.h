/* Installs the observers of mpiexec's --profile, --trace and --check. When they are off, nothing here
 * runs. */
#pragma once

int inspection_start(void);
void inspection_finish(void);
