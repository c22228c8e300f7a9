/* Functions common to the two LD_AUDIT libraries, or auditors (rtld-audit(7)). */
#pragma once

#include <link.h>
#include <stdio.h>
#include <unistd.h>

#include "abi_loader/soname.h"

/* Versions 1 and 2 differ in no call that the auditors define. The headers' LAV_CURRENT would not do: a
 * loader of version 2 on AArch64 refuses an auditor of version 1. */
static inline unsigned agree_on_version(unsigned offered)
{
    return offered < 2 ? offered : 2;
}

static inline bool is_mpi_library(const char *name)
{
    return strncmp(basename(name), "libmpi", strlen("libmpi")) == 0;
}

/* The path of a file in the folder of `auditor`, or NULL if there is none. The next call overwrites it, which
 * is safe because the loader holds its lock until it has used the path. */
static inline char *find_beside(const char *auditor, const char *file)
{
    static char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%.*s%s", (int)(basename(auditor) - auditor), auditor, file);
    return *file && length < PATH_MAX && access(path, R_OK) == 0 ? path : NULL;
}

/* Dunlin's library for a name or a path that the loader was given, or NULL. */
static inline char *find_replacement(const char *auditor, const char *name)
{
    static char real[PATH_MAX];
    char *path = find_beside(auditor, basename(name));
    return path || !strchr(name, '/') ? path : find_beside(auditor, soname_of(name, real));
}
