/* Runs a collective in any of its three forms. */
#pragma once

#include "check.h"

enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };

static _Thread_local MPI_Request form_request;

/* Evaluates to the call's error. Unless the form is blocking, finish_form must follow a success. */
#define START_FORM(form, Name, name, ...)                                                                    \
    ((form) == BLOCKING      ? MPI_##Name(__VA_ARGS__)                                                       \
     : (form) == NONBLOCKING ? MPI_I##name(__VA_ARGS__, &form_request)                                       \
                             : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &form_request))

#define RUN_FORM(form, ...) finish_form((form), START_FORM((form), __VA_ARGS__))

static inline int finish_form(enum form form, int error)
{
    if (error || form == BLOCKING)
        return error;
    if (form == PERSISTENT)
        CHECK_EQUAL(MPI_Start(&form_request), MPI_SUCCESS);
    error = MPI_Wait(&form_request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT)
        CHECK_EQUAL(MPI_Request_free(&form_request), MPI_SUCCESS);
    return error;
}
