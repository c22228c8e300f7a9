/* In the standard ABI this is part of the Fortran library. The others have it in their C library, whose
 * variables point here. */
#include "fortran/sentinels.h"

/* GNU ld lets a library's variable in .data, unlike one in .bss, replace a common block. What is linked
 * against it then has no copy that -Bsymbolic or a version script could make private. */
#define DEFINE_COMMON_BLOCK(type, name, length)                                                              \
    __attribute__((section(".data"), aligned(32))) type name[length];
COMMON_BLOCKS(DEFINE_COMMON_BLOCK)

#ifndef ABI_IS_STANDARD
EXPORT MPI_Fint *MPI_F_STATUS_IGNORE = FORTRAN_STATUS_IGNORE;
EXPORT MPI_Fint *MPI_F_STATUSES_IGNORE = FORTRAN_STATUSES_IGNORE;
EXPORT MPI_F08_status *MPI_F08_STATUS_IGNORE = FORTRAN_STATUS_IGNORE;
EXPORT MPI_F08_status *MPI_F08_STATUSES_IGNORE = FORTRAN_STATUSES_IGNORE;
#endif
