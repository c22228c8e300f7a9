/* Where in the program a call came from. It is read from the program's own files, with no other tool. */
#pragma once

#include "os/compiler.h"

enum { LOCATION_LIMIT = 200 };

/* Whether the address is in this library, or in its Fortran or C++ bindings. */
bool location_is_in_library(const void *address);

/* The return address of the MPI call that this thread is in, or NULL. It unwinds the stack, which is slow. */
const void *location_of_call(void);

/* "ring.c:12" if the address has debug information, else "main() in ring", "ring" or nothing. */
void location_describe(const void *return_address, char text[LOCATION_LIMIT]);
