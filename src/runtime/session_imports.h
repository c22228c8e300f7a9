/* Finds out from the dynamic symbols whether the program could open a session. */
#pragma once

#include <stdbool.h>

/* True if a loaded object, other than MPI's own libraries, links to MPI_Session_init in C or in Fortran. */
bool program_imports_session_init(void);
