/* Call sites: the locations in the program from which it calls MPI. Findings of --check are grouped by
 * them. */
#pragma once

#include "inspect/source_location.h"

enum { SITE_NAME_LIMIT = LOCATION_LIMIT + 64 };

/* Never freed. */
struct call_site {
    const void *origin;
    const char *function;
    bool is_in_library;         /* as when the call came through the Fortran bindings */
    int64_t hold_limit;         /* the longest that its sends are held (inspect/check/sends.h) */
    char name[SITE_NAME_LIMIT]; /* as in "MPI_Send at ring.c:12" */
};

/* The site of this thread's current MPI call. */
struct call_site *call_site_current(void);
