/* Waiting for, testing, starting, cancelling and freeing requests, directly in the program's arrays.
 *
 * Without `flag` a call waits, and with it, tests. `handles` is the same array as `requests` if completed
 * requests are to be freed, and NULL for MPI_Request_get_status and its variants.
 */
#pragma once

#include "engine/request.h"

int complete_one(MPI_Request *handle, int *flag, MPI_Status *status, bool consumes);
int complete_all(int count, const MPI_Request *requests, int *flag, MPI_Status *statuses,
                 MPI_Request *handles);
int complete_any(int count, const MPI_Request *requests, int *index, int *flag, MPI_Status *status,
                 MPI_Request *handles);
int complete_some(int count, const MPI_Request *requests, bool waits, int *completed, int *indices,
                  MPI_Status *statuses, MPI_Request *handles);

int requests_start(int count, const MPI_Request *handles);
int request_cancel(struct request *request);
int request_free(struct request **request);

/* Selects the request's error handler for the error that this call is about to return. */
COLD int request_blame(const struct request *request, int error);
