/* The predefined attribute callbacks, and the procedures that exist only in Fortran. */
#include <string.h>

#include "fortran/glue.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define COPY_PARAMETERS(type)                                                                                \
    (int *object, int *keyval, type *state, const type *value, type *copy, int *flag, int *error)
#define DELETE_PARAMETERS (int *object, int *keyval, void *value, void *state, int *error)

EXPORT void mpi_comm_dup_fn_ COPY_PARAMETERS(MPI_Aint)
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

EXPORT void mpi_type_dup_fn_ COPY_PARAMETERS(MPI_Aint) WEAK_ALIAS(mpi_comm_dup_fn_);
EXPORT void mpi_win_dup_fn_ COPY_PARAMETERS(MPI_Aint) WEAK_ALIAS(mpi_comm_dup_fn_);
EXPORT void mpi_comm_null_copy_fn_ COPY_PARAMETERS(void) WEAK_ALIAS(mpi_null_copy_fn_);
EXPORT void mpi_type_null_copy_fn_ COPY_PARAMETERS(void) WEAK_ALIAS(mpi_null_copy_fn_);
EXPORT void mpi_win_null_copy_fn_ COPY_PARAMETERS(void) WEAK_ALIAS(mpi_null_copy_fn_);
EXPORT void mpi_comm_null_delete_fn_ DELETE_PARAMETERS WEAK_ALIAS(mpi_null_delete_fn_);
EXPORT void mpi_type_null_delete_fn_ DELETE_PARAMETERS WEAK_ALIAS(mpi_null_delete_fn_);
EXPORT void mpi_win_null_delete_fn_ DELETE_PARAMETERS WEAK_ALIAS(mpi_null_delete_fn_);

/* The call alone stops the Fortran compiler from keeping the buffer in registers. */
EXPORT void pmpi_f_sync_reg_(void *buffer)
{
}

EXPORT void mpi_f_sync_reg_(void *buffer) WEAK_ALIAS(pmpi_f_sync_reg_);

#define CONVERSION_PARAMETERS (const void *from, void *to, int *error)

EXPORT void pmpi_status_f2f08_ CONVERSION_PARAMETERS
{
    memcpy(to, from, sizeof(MPI_Status));
    if (error)
        *error = MPI_SUCCESS;
}

EXPORT void mpi_status_f2f08_ CONVERSION_PARAMETERS WEAK_ALIAS(pmpi_status_f2f08_);
EXPORT void pmpi_status_f082f_ CONVERSION_PARAMETERS WEAK_ALIAS(pmpi_status_f2f08_);
EXPORT void mpi_status_f082f_ CONVERSION_PARAMETERS WEAK_ALIAS(pmpi_status_f2f08_);
