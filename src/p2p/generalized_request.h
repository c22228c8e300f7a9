/* Generalized requests, whose operation the program carries out itself. */
#pragma once

#include "engine/request.h"

int generalized_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                      MPI_Grequest_cancel_function *cancel, void *state, struct request **request);

/* Takes the handle, since the program may have freed the request already. */
int generalized_complete(MPI_Request handle);
