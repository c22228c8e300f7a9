/* Reading and writing statuses. */
#pragma once

#include "datatype/datatype.h"

static inline int status_count(const MPI_Status *status, const struct datatype *datatype, int64_t *count)
{
    int64_t bytes = abi_status_bytes(status);
    if (datatype->size == 0)
        *count = bytes == 0 ? 0 : MPI_UNDEFINED;
    else
        *count = bytes % datatype->size == 0 ? bytes / datatype->size : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

static inline int status_elements(const MPI_Status *status, const struct datatype *datatype, int64_t *count)
{
    int64_t elements = datatype_elements_in_bytes(datatype, abi_status_bytes(status));
    *count = elements < 0 ? MPI_UNDEFINED : elements;
    return MPI_SUCCESS;
}

static inline int status_set_elements(MPI_Status *status, const struct datatype *datatype, int64_t count)
{
    int64_t bytes = datatype_bytes_of_elements(datatype, count);
    if (bytes < 0)
        return fail(MPI_ERR_COUNT, "count is too large: its bytes do not fit in 64 bits");
    abi_status_set_bytes(status, bytes);
    return MPI_SUCCESS;
}

static inline int status_is_cancelled(const MPI_Status *status, int *flag)
{
    *flag = abi_status_is_cancelled(status);
    return MPI_SUCCESS;
}

static inline int status_set_cancelled(MPI_Status *status, int flag)
{
    abi_status_set_cancelled(status, flag);
    return MPI_SUCCESS;
}

static inline int status_copy_field(int *to, int value)
{
    *to = value;
    return MPI_SUCCESS;
}
