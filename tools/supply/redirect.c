/* An auditor for the loader (rtld-audit(7)). An MPI library that lies beside this file is loaded in place of
 * any other of its name, whatever DT_RPATH or the path given to dlopen say. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#pragma GCC visibility push(default)

unsigned la_version(unsigned version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

/* NOLINTNEXTLINE(readability-non-const-parameter,readability-inconsistent-*): link.h declares it. */
char *la_objsearch(const char *name, uintptr_t *cookie, unsigned step)
{
    static char path[PATH_MAX]; /* the loader holds its lock until it has used it */
    const char *file = basename(name);
    Dl_info self;
    (void)cookie;
    if (step != LA_SER_ORIG || strncmp(file, "libmpi", strlen("libmpi")) != 0 || !dladdr(path, &self))
        return (char *)name;
    int folder_length = (int)(basename(self.dli_fname) - self.dli_fname);
    int length = snprintf(path, sizeof path, "%.*s%s", folder_length, self.dli_fname, file);
    return length < PATH_MAX && access(path, R_OK) == 0 ? path : (char *)name;
}
