/* Finds the MPI that a program needs, itself or through its libraries, and supplies it (supply/supply.h). */
#pragma once

#include "support.h"

#define NO_ABI "none"

/* Adds to a program's environment what makes it load Dunlin. `asked` is the ABI for a program in which none
 * is seen; it may be empty, or NO_ABI to leave any program alone. Returns NULL, or what is wrong, from
 * malloc. *is_served says whether the program is known to load Dunlin now. */
char *needs_supply(const char *program, const char *asked, struct words *environment, bool *is_served);
