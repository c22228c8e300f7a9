/* What a program or a shared library asks of the loader. The file may hold any bytes. */
#pragma once

#include "mpiexec/common/support.h"

struct binary {
    struct words needed;
    char *rpath; /* NULL where DT_RUNPATH cancels it */
    char *runpath;
    const char *lack; /* what it uses of another MPI that Dunlin does not have, and the cure; or NULL */
};

/* False, with nothing to free, unless it is a dynamic ELF file for this machine. */
bool binary_read(const char *path, struct binary *binary);
void binary_free(struct binary *binary);

/* Whether it is an ELF file of another architecture or word size. */
bool binary_is_for_other_machine(const char *path);

/* The file that the loader's cache has for a name, from malloc, or NULL. */
char *binary_find_in_cache(const char *name);
