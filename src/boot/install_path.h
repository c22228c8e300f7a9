/* The other files of the install that this library belongs to. */
#pragma once

#include <limits.h>

#include "api/mpi_types.h"

/* `relative` is from the top of the install, as in "bin/mpiexec". */
int install_path(const char *relative, char path[PATH_MAX]);
