/* What the functions that MPI 3.0 removed need beyond their successors. */
#pragma once

#include "base/count_array.h"
#include "datatype/datatype.h"

static inline int removed_store_aint(MPI_Aint *result, int64_t value)
{
    *result = value;
    return MPI_SUCCESS;
}

/* As datatype_construct_struct, but MPI_LB and MPI_UB may be among the types. */
int construct_struct_with_markers(bool is_large, const struct numbers *arguments, const MPI_Datatype *handles,
                                  struct datatype **result);
