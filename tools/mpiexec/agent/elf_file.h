/* Reads the dependencies and search paths of an ELF program or library. The file may be malformed. */
#pragma once

#include "mpiexec/common/support.h"

struct elf_file {
    struct words needed;
    char *rpath; /* NULL where DT_RUNPATH cancels it */
    char *runpath;
    const char *unsupported; /* a feature of another MPI that it uses, with advice; or NULL */
};

/* False, with nothing to free, unless it is a dynamic ELF file for this machine. */
bool elf_file_read(const char *path, struct elf_file *elf);
void elf_file_free(struct elf_file *elf);

/* Whether it is an ELF file of another architecture or word size. */
bool elf_file_is_for_other_machine(const char *path);

/* The file that the loader's cache has for a name, from malloc, or NULL. */
char *elf_file_find_in_cache(const char *name);
