/* What the generated bindings are made of: the start and end of a call, and the checks that kinds imply. */
#pragma once

#include <inttypes.h>
#include <limits.h>

#include "api/handles.h"
#include "base/call.h"
#include "base/numbers.h"
#include "comm/errhandler.h"
#include "datatype/datatype.h"
#include "engine/comm.h"
#include "runtime/runtime.h"

static inline int call_begin_query(const char *function)
{
    caller.function = function;
    if (likely(atomic_load_explicit(&library.is_running, memory_order_acquire)))
        return MPI_SUCCESS;
    return runtime_explain_not_running();
}

/* For a point-to-point call, with the handles of its datatypes. */
static ALWAYS_INLINE int call_begin_transfer(const char *function, uintptr_t sent_type,
                                             uintptr_t received_type)
{
    library_mark((uintptr_t)&caller);
    if (unlikely(atomic_load_explicit(&library.is_threaded, memory_order_relaxed))) {
        library_unmark();
        library_enter(function, __builtin_return_address(0), sent_type, received_type);
    }
    return call_begin_query(function);
}

static ALWAYS_INLINE int call_begin_running(const char *function)
{
    return call_begin_transfer(function, 0, 0);
}

static inline int call_begin_anytime(const char *function)
{
    library_enter(function, NULL, 0, 0);
    caller.function = function;
    return runtime_prepare();
}

/* A threaded program gets its shortcuts under the lock. Observers must see every argument checked. */
static inline bool call_may_retry_shortcut(int error)
{
    return caller.holds_lock && !error && !library.observer;
}

static inline void call_end(const void *made, const void *also_made)
{
    if (caller.holds_lock)
        library_leave(made, also_made);
    else
        library_unmark();
}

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

static inline int narrow_or_undefined(int64_t value, const char *name, int *result)
{
    (void)name;
    *result = value > INT_MAX ? MPI_UNDEFINED : (int)value;
    return MPI_SUCCESS;
}

static inline int narrow_or_fail(int64_t value, const char *name, int *result)
{
    if (value > INT_MAX || value < INT_MIN)
        return fail(MPI_ERR_VALUE_TOO_LARGE, "%s would be %" PRId64 "; use the function's _c form", name,
                    value);
    *result = (int)value;
    return MPI_SUCCESS;
}
