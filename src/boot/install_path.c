#include "boot/install_path.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* The library is in this folder, or in lib/dunlin/ABI. */
static const char usual_folder[] = "/lib";

int install_path(const char *relative, char path[PATH_MAX])
{
    Dl_info library;
    char folder[PATH_MAX];
    errno = ENOENT;
    if (!dladdr(usual_folder, &library) || !realpath(library.dli_fname, folder))
        return fail(MPI_ERR_SPAWN, "cannot find the MPI library's own file, beside which %s is: %s", relative,
                    strerror(errno));
    *strrchr(folder, '/') = '\0';
    const char *name = strrchr(folder, '/');
    const char *way_up = name && strcmp(name, usual_folder) == 0 ? ".." : "../../..";
    if (snprintf(path, PATH_MAX, "%s/%s/%s", folder, way_up, relative) >= PATH_MAX)
        return fail(MPI_ERR_SPAWN, "the path of the MPI library is too long");
    return MPI_SUCCESS;
}
