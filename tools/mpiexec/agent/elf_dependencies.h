/* Finds the MPI ABI that a program needs, directly or through its libraries, and sets the variables that make
 * it load Dunlin (abi_loader/abi_loader.h). */
#pragma once

#include "mpiexec/common/support.h"

#define NO_ABI "none"

struct invocation {
    const char *program; /* the file of the first word */
    const struct words *words;
    const char *folder;
    const char *abi; /* for a program in which none is found; may be empty. NO_ABI changes no program. */
};

/* Adds those variables to a program's environment. Returns NULL, or an error message from malloc.
 * *loads_dunlin is set if the program is certain to load Dunlin. */
char *load_dunlin_for(const struct invocation *invocation, struct words *environment, bool *loads_dunlin);
