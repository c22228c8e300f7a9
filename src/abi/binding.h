/* Helpers for the generated C bindings: entering and leaving a call, and narrowing its results. */
#pragma once

#include <inttypes.h>
#include <limits.h>

#include "api/handles.h"
#include "base/count_array.h"
#include "base/library_lock.h"
#include "object/argument_checks.h"
#include "object/errhandler.h"
#include "runtime/init_finalize.h"

/* Each binding starts with one call_begin function, which its flags in the API table select. */

static inline int call_begin_anytime_query(const char *function)
{
    caller.function = function;
    return MPI_SUCCESS;
}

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
        int error = library_enter(function, __builtin_return_address(0), sent_type, received_type);
        if (unlikely(error))
            return error;
    }
    return call_begin_query(function);
}

static ALWAYS_INLINE int call_begin_running(const char *function)
{
    return call_begin_transfer(function, 0, 0);
}

static inline int call_begin_anytime(const char *function)
{
    int error = library_enter(function, NULL, 0, 0);
    caller.function = function;
    return error ? error : runtime_prepare();
}

/* A threaded program tries the fast path again once it holds the lock. With --check or --profile it does not,
 * because those need every argument checked. */
static inline bool call_may_retry_fast_path(int error)
{
    return caller.holds_lock && !error && !library_callbacks.calls;
}

static inline void call_end(const void *made, const void *also_made)
{
    if (caller.holds_lock)
        library_leave(made, also_made);
    else
        library_unmark();
}

/* These two store a 64-bit result for the form of a function that returns an int. */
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
