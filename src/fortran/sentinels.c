/* Defines the sentinels. In the standard ABI this file is part of the Fortran library. In the others it is
 * part of the C library, whose MPI_F_STATUS_IGNORE and the like point to them. */
#include "fortran/sentinels.h"

/* The blocks are in .data, because GNU ld lets a library's variable replace a common block only from there,
 * not from .bss. A library that is linked against Dunlin then has no copy that -Bsymbolic or a version script
 * could make private. */
#define DEFINE_SENTINEL(type, name, length) __attribute__((section(".data"), aligned(32))) type name[length];
COMMON_BLOCKS(DEFINE_SENTINEL)
F08_VARIABLES(DEFINE_SENTINEL)

#ifndef ABI_IS_STANDARD
EXPORT MPI_Fint *MPI_F_STATUS_IGNORE = FORTRAN_STATUS_IGNORE;
EXPORT MPI_Fint *MPI_F_STATUSES_IGNORE = FORTRAN_STATUSES_IGNORE;
EXPORT MPI_F08_status *MPI_F08_STATUS_IGNORE = F08_SENTINEL(STATUS_IGNORE);
EXPORT MPI_F08_status *MPI_F08_STATUSES_IGNORE = F08_SENTINEL(STATUSES_IGNORE);
#endif
