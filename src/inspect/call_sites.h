/* The locations in the program from which it calls MPI. */
#pragma once

#include "inspect/source_location.h"

enum { SITE_NAME_LIMIT = LOCATION_LIMIT + 64 };

/* Lasts as long as the process. */
struct site {
    const void *origin;
    const char *function;
    bool is_in_library;         /* as when the call came through the Fortran bindings */
    int64_t patience;           /* for how long its sends are held back (inspect/check/sends.h) */
    char name[SITE_NAME_LIMIT]; /* as in "MPI_Send at ring.c:12" */
};

/* That of the call that this thread is in. */
struct site *site_of_call(void);
