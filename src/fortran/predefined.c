/* The predefined attribute callbacks, and the procedures that exist only in Fortran. */
#include <string.h>

#include "fortran/glue.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define COPY_PARAMETERS(type)                                                                                \
    (int *object, int *keyval, type *state, const type *value, type *copy, int *flag, int *error)
#define DELETE_PARAMETERS (int *object, int *keyval, void *value, void *state, int *error)

static void duplicate COPY_PARAMETERS(MPI_Aint)
{
    *copy = *value;
    *flag = true;
    *error = MPI_SUCCESS;
}

EXPORT void mpi_dup_fn_ COPY_PARAMETERS(int)
{
    *copy = *value;
    *flag = true;
    *error = MPI_SUCCESS;
}

EXPORT void mpi_null_copy_fn_ COPY_PARAMETERS(void)
{
    *flag = false;
    *error = MPI_SUCCESS;
}

EXPORT void mpi_null_delete_fn_ DELETE_PARAMETERS
{
    *error = MPI_SUCCESS;
}

#define CALLBACK_ALIASES(dup, null_copy, null_delete)                                                        \
    EXPORT void dup COPY_PARAMETERS(MPI_Aint) WEAK_ALIAS(duplicate);                                         \
    EXPORT void null_copy COPY_PARAMETERS(void) WEAK_ALIAS(mpi_null_copy_fn_);                               \
    EXPORT void null_delete DELETE_PARAMETERS WEAK_ALIAS(mpi_null_delete_fn_);
#define CALLBACKS(kind)                                                                                      \
    CALLBACK_ALIASES(mpi_##kind##_dup_fn_, mpi_##kind##_null_copy_fn_, mpi_##kind##_null_delete_fn_)

CALLBACKS(comm)
CALLBACKS(type)
CALLBACKS(win)

#ifndef ABI_IS_STANDARD
/* In MPICH's and Open MPI's mpi_f08 they are module procedures. */
#define F08_CALLBACKS(kind)                                                                                  \
    CALLBACK_ALIASES(__mpi_f08_callbacks_MOD_mpi_##kind##_dup_fn,                                            \
                     __mpi_f08_callbacks_MOD_mpi_##kind##_null_copy_fn,                                      \
                     __mpi_f08_callbacks_MOD_mpi_##kind##_null_delete_fn)

F08_CALLBACKS(comm)
F08_CALLBACKS(type)
F08_CALLBACKS(win)
#endif

/* The call alone stops the Fortran compiler from keeping the buffer in registers. */
EXPORT void pmpi_f_sync_reg_(void *buffer)
{
}

#define SYNC_ALIAS(name) EXPORT void name(void *buffer) WEAK_ALIAS(pmpi_f_sync_reg_);

SYNC_ALIAS(mpi_f_sync_reg_)

/* A status is the same integers in every interface. */
static void convert_status(const void *from, void *to, int *error)
{
    memcpy(to, from, sizeof(MPI_Status));
    if (error)
        *error = MPI_SUCCESS;
}

#define CONVERSION(name) EXPORT void name(const void *from, void *to, int *error) WEAK_ALIAS(convert_status);
#define CONVERSIONS(prefix, suffix)                                                                          \
    CONVERSION(prefix##_status_f2f08##suffix) CONVERSION(prefix##_status_f082f##suffix)

CONVERSIONS(mpi, _)
CONVERSIONS(pmpi, _)

/* The rest are the names that the other MPIs' mpi_f08 modules have for these. */
#ifdef ABI_IS_OPENMPI
SYNC_ALIAS(mpi_f_sync_reg_f08_)
SYNC_ALIAS(pmpi_f_sync_reg_f08_)
CONVERSIONS(mpi, _f08_)
CONVERSIONS(pmpi, _f08_)
#elif defined(ABI_IS_MPICH)
#define MODULE_CONVERSIONS(prefix)                                                                           \
    CONVERSIONS(prefix, ) CONVERSION(prefix##_status_c2f08) CONVERSION(prefix##_status_f082c)

MODULE_CONVERSIONS(__mpi_f08_types_MOD_mpi)
MODULE_CONVERSIONS(__mpi_f08_types_MOD_pmpi)

EXPORT void pmpir_f_sync_reg_f08ts_(void *buffer, int *error)
{
    if (error)
        *error = MPI_SUCCESS;
}

EXPORT void mpi_f_sync_reg_f08ts_(void *buffer, int *error) WEAK_ALIAS(pmpir_f_sync_reg_f08ts_);

static void assign_status(void *to, const void *from)
{
    convert_status(from, to, NULL);
}

EXPORT void __mpi_f08_types_MOD_mpi_status_c_assign_f08(void *to, const void *from) WEAK_ALIAS(assign_status);
EXPORT void __mpi_f08_types_MOD_mpi_status_f08_assign_c(void *to, const void *from) WEAK_ALIAS(assign_status);
#endif
