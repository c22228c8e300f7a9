/* Generalized requests and data representations, whose extra state carries the Fortran procedures. */
#include "fortran/callbacks.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef void query_procedure(MPI_Aint *state, MPI_Status *status, int *error);
typedef void free_procedure(MPI_Aint *state, int *error);
typedef void cancel_procedure(MPI_Aint *state, int *is_complete, int *error);
typedef void conversion_procedure(void *memory, int *datatype, void *count, void *file, MPI_Offset *position,
                                  MPI_Aint *state, int *error);
typedef void extent_procedure(int *datatype, MPI_Aint *extent, MPI_Aint *state, int *error);

static int fail_for_memory(void)
{
    return fortran_raise(MPI_ERR_NO_MEM, "out of memory for a Fortran callback");
}

struct closure *closure_intern(struct closure model)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct closure *closures;
    pthread_mutex_lock(&lock);
    struct closure *closure = closures;
    while (closure && (memcmp(closure->functions, model.functions, sizeof model.functions) != 0 ||
                       closure->state != model.state || closure->is_narrow != model.is_narrow))
        closure = closure->next;
    if (!closure && (closure = malloc(sizeof *closure))) {
        *closure = model;
        closure->next = closures;
        closures = closure;
    }
    pthread_mutex_unlock(&lock);
    if (!closure)
        fail_for_memory();
    return closure;
}

static int query_request(void *state, MPI_Status *status)
{
    struct closure *closure = state;
    int error = MPI_SUCCESS;
    ((query_procedure *)closure->functions[ON_QUERY])(closure->variable, status, &error);
    return error;
}

static int free_request(void *state)
{
    struct closure *closure = state;
    int error = MPI_SUCCESS;
    ((free_procedure *)closure->functions[ON_FREE])(closure->variable, &error);
    free(closure);
    return error;
}

static int cancel_request(void *state, int is_complete)
{
    struct closure *closure = state;
    int error = MPI_SUCCESS;
    ((cancel_procedure *)closure->functions[ON_CANCEL])(closure->variable, &is_complete, &error);
    return error;
}

/* The procedures get the address of the program's own extra state variable, because programs rely on that. */
int fortran_grequest_start(any_function *query, any_function *release, any_function *cancel, MPI_Aint *state,
                           MPI_Request *request)
{
    struct closure *closure = malloc(sizeof *closure);
    if (!closure)
        return fail_for_memory();
    *closure = (struct closure){.functions = {query, release, cancel}, .variable = state};
    int error = MPI_Grequest_start(query_request, free_request, cancel_request, closure, request);
    if (error)
        free(closure);
    return error;
}

static int convert(int direction, void *memory, MPI_Datatype datatype, MPI_Count count, void *file,
                   MPI_Offset position, const struct closure *closure)
{
    if (closure->is_narrow && count > INT_MAX)
        return MPI_ERR_VALUE_TOO_LARGE;
    int handle = PMPI_Type_toint(datatype);
    int narrow_count = (int)count;
    MPI_Aint state = closure->state;
    int error = MPI_SUCCESS;
    ((conversion_procedure *)closure->functions[direction])(
        memory, &handle, closure->is_narrow ? (void *)&narrow_count : &count, file, &position, &state,
        &error);
    return error;
}

static int convert_read(void *memory, MPI_Datatype datatype, MPI_Count count, void *file, MPI_Offset position,
                        void *closure)
{
    return convert(ON_READ, memory, datatype, count, file, position, closure);
}

static int convert_write(void *memory, MPI_Datatype datatype, MPI_Count count, void *file,
                         MPI_Offset position, void *closure)
{
    return convert(ON_WRITE, memory, datatype, count, file, position, closure);
}

static int query_extent(MPI_Datatype datatype, MPI_Aint *extent, void *state)
{
    const struct closure *closure = state;
    int error = MPI_SUCCESS;
    ((extent_procedure *)closure->functions[ON_EXTENT])(&(int){PMPI_Type_toint(datatype)}, extent,
                                                        &(MPI_Aint){closure->state}, &error);
    return error;
}

/* MPI_CONVERSION_FN_NULL is recognized by its address, and never called. */
EXPORT void mpi_conversion_fn_null_(void)
{
}

EXPORT void mpi_conversion_fn_null_c_(void)
{
}

#ifndef ABI_IS_STANDARD
EXPORT void __mpi_f08_callbacks_MOD_mpi_conversion_fn_null(void)
{
}

EXPORT void __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c(void)
{
}
#endif

static bool converts(any_function *function)
{
#ifndef ABI_IS_STANDARD
    if (function == __mpi_f08_callbacks_MOD_mpi_conversion_fn_null ||
        function == __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c)
        return false;
#endif
    return function != mpi_conversion_fn_null_ && function != mpi_conversion_fn_null_c_;
}

static int register_representation(const char *name, struct closure model)
{
    struct closure *closure = closure_intern(model);
    if (!closure)
        return MPI_ERR_NO_MEM;
    return PMPI_Register_datarep_c(
        name, converts(model.functions[ON_READ]) ? convert_read : MPI_CONVERSION_FN_NULL_C,
        converts(model.functions[ON_WRITE]) ? convert_write : MPI_CONVERSION_FN_NULL_C, query_extent,
        closure);
}

int fortran_register_datarep(const char *name, any_function *read, any_function *write, any_function *extent,
                             MPI_Aint state)
{
    return register_representation(
        name, (struct closure){.functions = {read, write, extent}, .state = state, .is_narrow = true});
}

int fortran_register_datarep_c(const char *name, any_function *read, any_function *write,
                               any_function *extent, MPI_Aint state)
{
    return register_representation(name,
                                   (struct closure){.functions = {read, write, extent}, .state = state});
}
