/* MPICH's and Open MPI's extensions and removed functions. Only the libraries for their ABIs include this
 * folder. */
#pragma once

#include "base/count_array.h"
#include "datatype/datatype.h"

static inline int legacy_copy_status(void *to, const void *from)
{
    memcpy(to, from, sizeof(MPI_Status));
    return MPI_SUCCESS;
}

static inline int legacy_store_aint(MPI_Aint *result, int64_t value)
{
    *result = value;
    return MPI_SUCCESS;
}

/* As datatype_construct_struct, but MPI_LB and MPI_UB may be among the types. */
int legacy_construct_struct(bool is_large, const struct numbers *arguments, const MPI_Datatype *handles,
                            struct datatype **result);
