/* Finds the soname of an MPI library from its path. mpiexec and the auditors use it. */
#pragma once

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "os/compiler.h"

#define OPEN_MPI_SONAME "libmpi.so.40"

/* Follows links, and cuts the file's name after its first version number: libmpi.so may give libmpi.so.40.
 * The result points into `real`, and is empty if there is no such file. */
static inline const char *soname_of(const char *path, char real[PATH_MAX])
{
    if (!realpath(path, real))
        return "";
    char *file = basename(real);
    char *version = strstr(file, ".so.");
    if (version)
        *strchrnul(version + strlen(".so."), '.') = '\0';
    return file;
}

static inline bool is_open_mpi(const char *path)
{
    char real[PATH_MAX];
    return strcmp(soname_of(path, real), OPEN_MPI_SONAME) == 0;
}
