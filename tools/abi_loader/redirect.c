/* The auditor for a program whose ABI is known. An MPI library that lies beside this file is loaded in place
 * of any other of its name, whatever DT_RPATH or the path given to dlopen say. */
#include <dlfcn.h>

#include "abi_loader/auditor.h"

EXPORT unsigned la_version(unsigned version)
{
    return agree_on_version(version);
}

/* NOLINTNEXTLINE(readability-non-const-parameter,readability-inconsistent-*): link.h declares it. */
EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned step)
{
    static const char in_this_file;
    Dl_info self;
    (void)cookie;
    if (step != LA_SER_ORIG || !is_mpi_library(name) || !dladdr(&in_this_file, &self))
        return (char *)name;
    char *path = find_replacement(self.dli_fname, name);
    return path ? path : (char *)name;
}
