/* Checks on the arguments of MPI calls. The bindings make most, by the kind of parameter, and the core those
 * that depend on other arguments. `name` is the parameter's name in the standard. */
#pragma once

#include <inttypes.h>
#include <limits.h>

#include "datatype/datatype.h"
#include "engine/comm_state.h"

static inline int check_pointer(const void *pointer, const char *name)
{
    return likely(pointer) ? MPI_SUCCESS : fail(MPI_ERR_ARG, "%s is a null pointer", name);
}

static inline int check_array(const void *array, int64_t length, const char *name)
{
    return length > 0 ? check_pointer(array, name) : MPI_SUCCESS;
}

/* Programs written for MPICH give no datatype for an empty buffer. */
static inline int check_element_type(MPI_Datatype handle, const char *name, int64_t count,
                                     struct datatype **datatype)
{
    *datatype = datatype_from_handle(handle);
    if (likely(*datatype))
        return MPI_SUCCESS;
    return check_datatype(count == 0 && handle == MPI_DATATYPE_NULL ? MPI_BYTE : handle, name, datatype);
}

static inline int check_at_least(int64_t value, int least, int error_class, const char *name)
{
    if (likely(value >= least))
        return MPI_SUCCESS;
    return fail(error_class, "%s is %" PRId64 ", but must be at least %d", name, value, least);
}

static inline int check_natural(int value, const char *name)
{
    return check_at_least(value, 0, MPI_ERR_ARG, name);
}

static inline int check_positive(int value, const char *name)
{
    return check_at_least(value, 1, MPI_ERR_ARG, name);
}

static inline int check_count(int64_t value, const char *name)
{
    return check_at_least(value, 0, MPI_ERR_COUNT, name);
}

static inline int check_size(int64_t value, const char *name)
{
    return check_at_least(value, 0, MPI_ERR_SIZE, name);
}

static inline int check_tag(int tag, const char *name)
{
    return check_at_least(tag, 0, MPI_ERR_TAG, name);
}

static inline int check_any_tag(int tag, const char *name)
{
    return tag == MPI_ANY_TAG ? MPI_SUCCESS : check_tag(tag, name);
}

static inline int check_rank(int rank, int error_class, const char *name, const struct comm *comm)
{
    if (likely((unsigned)rank < (unsigned)comm->target_count))
        return MPI_SUCCESS;
    return fail(error_class, "%s is %d, but the %sranks of %s are 0 to %d", name, rank,
                comm_is_inter(comm) ? "remote " : "", comm_name(comm), comm->target_count - 1);
}

static inline int check_dest(int rank, const char *name, const struct comm *comm)
{
    return rank == MPI_PROC_NULL ? MPI_SUCCESS : check_rank(rank, MPI_ERR_RANK, name, comm);
}

static inline int check_source(int rank, const char *name, const struct comm *comm)
{
    return rank == MPI_ANY_SOURCE ? MPI_SUCCESS : check_dest(rank, name, comm);
}

static inline int check_root(int rank, const char *name, const struct comm *comm)
{
    if (comm_is_inter(comm) && (rank == MPI_ROOT || rank == MPI_PROC_NULL))
        return MPI_SUCCESS;
    return check_rank(rank, MPI_ERR_ROOT, name, comm);
}

static inline int check_status(const MPI_Status *status, const char *name)
{
    if (likely(status && status != MPI_STATUS_IGNORE))
        return MPI_SUCCESS;
    return fail(MPI_ERR_ARG, "%s is a null pointer or MPI_STATUS_IGNORE", name);
}

static inline int check_status_output(const MPI_Status *statuses, int length, const char *name)
{
    return statuses == MPI_STATUS_IGNORE ? MPI_SUCCESS : check_array(statuses, length, name);
}
