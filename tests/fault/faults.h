/* What the tests of fault tolerance share. */
#pragma once

#include <mpi-ext.h>
#include <signal.h>

#include "check.h"

enum { LONG = 1 << 20 };

static inline MPI_Comm duplicate(MPI_Comm parent)
{
    MPI_Comm comm;
    CHECK_ERROR(MPI_Comm_dup(parent, &comm), MPI_SUCCESS);
    return comm;
}

/* Between the even and the odd ranks of the world. */
static inline MPI_Comm make_intercomm(void)
{
    MPI_Comm half;
    MPI_Comm inter;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
    CHECK_ERROR(MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - world_rank % 2, 0, &inter), MPI_SUCCESS);
    MPI_Comm_free(&half);
    return inter;
}

/* Checks that an allreduce counts so many ranks, and frees the communicator. */
static inline void check_works(MPI_Comm comm, int expected)
{
    int count = 0;
    CHECK_ERROR(MPI_Allreduce(&(int){1}, &count, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    CHECK_EQUAL(count, expected);
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_SUCCESS);
}
