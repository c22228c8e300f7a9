/* Recognizes the commands whose programs cannot load Dunlin's files: in a container these may be missing, and
 * under an emulator they are for the wrong architecture. */
#pragma once

#include <string.h>

#include "os/compiler.h"

static inline bool is_container_or_emulator(const char *command)
{
    static const char *const runtimes[] = {
        "apptainer",  "bwrap",           "ch-run", "chroot",  "docker",      "enroot", "podman",
        "podman-hpc", "run-singularity", "sarus",  "shifter", "singularity", "udocker"};
    for (size_t index = 0; index < LENGTH_OF(runtimes); index++)
        if (strcmp(basename(command), runtimes[index]) == 0)
            return true;
    return strncmp(basename(command), "qemu-", strlen("qemu-")) == 0;
}
