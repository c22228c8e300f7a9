/* The predefined attribute callbacks, for the ABIs in which they are functions. */
#pragma once

#include "api/mpi_types.h"

#define PREDEFINED_COPIER(name, type, copies)                                                                \
    int name(type object, int keyval, void *state, void *value, void *copy, int *flag)                       \
    {                                                                                                        \
        (void)object;                                                                                        \
        (void)keyval;                                                                                        \
        (void)state;                                                                                         \
        *flag = (copies);                                                                                    \
        if (*flag)                                                                                           \
            *(void **)copy = value;                                                                          \
        return MPI_SUCCESS;                                                                                  \
    }

#define PREDEFINED_DUP_CALLBACK(name, type) PREDEFINED_COPIER(name, type, 1)
#define PREDEFINED_COPY_CALLBACK(name, type) PREDEFINED_COPIER(name, type, 0)

#define PREDEFINED_DELETE_CALLBACK(name, type)                                                               \
    int name(type object, int keyval, void *value, void *state)                                              \
    {                                                                                                        \
        (void)object;                                                                                        \
        (void)keyval;                                                                                        \
        (void)value;                                                                                         \
        (void)state;                                                                                         \
        return MPI_SUCCESS;                                                                                  \
    }
