/* The source location of the program's call into MPI, for reports. */
#pragma once

#include "os/compiler.h"

enum { LOCATION_LIMIT = 200 };

/* Whether the address is in this library, or in its Fortran or C++ bindings. */
bool location_is_in_library(const void *address);

/* The return address of the MPI call that this thread is in, or NULL. It unwinds the stack, which is slow. */
const void *location_of_call(void);

/* "ring.c:12" if the address has debug information, else "main() in ring", "ring" or nothing. The caller
 * ends its last look-up with debug_info_close. */
void location_describe(const void *return_address, char text[LOCATION_LIMIT]);
