/* MPICH's and Open MPI's extensions. Only the libraries for their ABIs include this folder. */
#pragma once

#include <string.h>

#include "api/mpi_types.h"

static inline int legacy_copy_status(void *to, const void *from)
{
    memcpy(to, from, sizeof(MPI_Status));
    return MPI_SUCCESS;
}
