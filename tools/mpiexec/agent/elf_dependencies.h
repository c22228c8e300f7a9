/* Finds the MPI that a program needs, itself or through its libraries, and supplies it
 * (abi_loader/abi_loader.h). */
#pragma once

#include "mpiexec/common/support.h"

#define NO_ABI "none"

struct invocation {
    const char *program; /* the file of the first word */
    const struct words *words;
    const char *folder;
    const char
        *abi; /* for a program in which none is seen; may be empty, or NO_ABI to leave any program alone */
};

/* Adds to a program's environment what makes it load Dunlin. Returns NULL, or what is wrong, from malloc.
 * *is_served says whether the program is known to load Dunlin now. */
char *load_dunlin_for(const struct invocation *invocation, struct words *environment, bool *is_served);
