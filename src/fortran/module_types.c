/* What gfortran keeps in a module's library for each derived type, for MPICH's and Open MPI's modules. A
 * program imports these if it passes a handle or a status as CLASS(*). They are weak, because Dunlin's own
 * module mpi_types has the name of one of Open MPI's. */
#include <string.h>

#include "fortran/glue.h"

#ifndef ABI_IS_STANDARD
struct virtual_table {
    int32_t hash; /* tells types apart */
    size_t size;
    const struct virtual_table *parent;
    const void *default_value;
    void (*copy)(const void *from, void *to);
    any_function *finalize;
    any_function *deallocate;
};

#define WEAK_EXPORT EXPORT __attribute__((weak))
#define DERIVED_TYPE(module, name, bytes)                                                                    \
    WEAK_EXPORT char __##module##_MOD___def_init_##name[bytes];                                              \
    WEAK_EXPORT void __##module##_MOD___copy_##name(const void *from, void *to)                              \
    {                                                                                                        \
        memcpy(to, from, bytes);                                                                             \
    }                                                                                                        \
    WEAK_EXPORT struct virtual_table __##module##_MOD___vtab_##name = {                                      \
        .hash = INT32_MAX - __COUNTER__,                                                                     \
        .size = (bytes),                                                                                     \
        .default_value = __##module##_MOD___def_init_##name,                                                 \
        .copy = __##module##_MOD___copy_##name};

#define HANDLE_TYPE(module, kind) DERIVED_TYPE(module, module##_##kind, sizeof(int))
#define MPI_TYPES(module)                                                                                    \
    HANDLE_TYPE(module, Mpi_comm)                                                                            \
    HANDLE_TYPE(module, Mpi_datatype)                                                                        \
    HANDLE_TYPE(module, Mpi_errhandler)                                                                      \
    HANDLE_TYPE(module, Mpi_file)                                                                            \
    HANDLE_TYPE(module, Mpi_group)                                                                           \
    HANDLE_TYPE(module, Mpi_info)                                                                            \
    HANDLE_TYPE(module, Mpi_message)                                                                         \
    HANDLE_TYPE(module, Mpi_op)                                                                              \
    HANDLE_TYPE(module, Mpi_request)                                                                         \
    HANDLE_TYPE(module, Mpi_session)                                                                         \
    HANDLE_TYPE(module, Mpi_win) DERIVED_TYPE(module, module##_Mpi_status, sizeof(MPI_Status))

/* A module that uses iso_c_binding has that one's types too. */
#define POINTER_TYPES(module)                                                                                \
    DERIVED_TYPE(module, __iso_c_binding_C_ptr, sizeof(void *))                                              \
    DERIVED_TYPE(module, __iso_c_binding_C_funptr, sizeof(void *))

MPI_TYPES(mpi_f08_types)

#ifdef ABI_IS_MPICH
MPI_TYPES(mpi_constants)
HANDLE_TYPE(mpi_constants, Mpix_stream)
HANDLE_TYPE(mpi_f08_types, Mpix_stream)
DERIVED_TYPE(mpi_c_interface_types, mpi_c_interface_types_C_status, sizeof(MPI_Status))
POINTER_TYPES(mpi_c_interface_types)
#else
MPI_TYPES(mpi_types)
POINTER_TYPES(mpi_f08_types)
#endif
#endif
