/* The commands that run a program in another root, where Dunlin's files may be missing. */
#pragma once

#include <string.h>

#include "os/compiler.h"

static inline bool is_container_runtime(const char *command)
{
    static const char *const runtimes[] = {
        "apptainer",  "bwrap",           "ch-run", "chroot",  "docker",      "enroot", "podman",
        "podman-hpc", "run-singularity", "sarus",  "shifter", "singularity", "udocker"};
    for (size_t index = 0; index < LENGTH_OF(runtimes); index++)
        if (strcmp(basename(command), runtimes[index]) == 0)
            return true;
    return false;
}
