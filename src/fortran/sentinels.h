/* The sentinels: variables whose addresses stand for MPI_BOTTOM, MPI_IN_PLACE and the like in Fortran. They
 * are common blocks, which a program or a library may define too; see common_blocks.c. */
#pragma once

#include "include/mpi.h"
#include "os/compiler.h"

enum { STATUS_INTEGERS = sizeof(MPI_Status) / sizeof(int) };

#ifdef ABI_IS_MPICH
#define COMMON_BLOCKS(each)                                                                                  \
    each(int, mpipriv1_, 2 + STATUS_INTEGERS) each(int, mpipriv2_, STATUS_INTEGERS + 1)                      \
        each(char, mpiprivc_, 2) each(int, mpifcmb5_, 1) each(int, mpifcmb9_, 1) each(int, mpifcmba_, 1)
#define SENTINEL(name, block, position) ((void *)&(block)[position])
#else
#define COMMON_BLOCKS(each)                                                                                  \
    each(int, mpi_fortran_bottom_, 1) each(int, mpi_fortran_in_place_, 1)                                    \
        each(int, mpi_fortran_buffer_automatic_, 1) each(int, mpi_fortran_status_ignore_, STATUS_INTEGERS)   \
            each(int, mpi_fortran_statuses_ignore_, STATUS_INTEGERS)                                         \
                each(int, mpi_fortran_errcodes_ignore_, 1) each(char, mpi_fortran_argv_null_, 1)             \
                    each(char, mpi_fortran_argvs_null_, 1) each(int, mpi_fortran_unweighted_, 1)             \
                        each(int, mpi_fortran_weights_empty_, 1)
#define SENTINEL(name, block, position) ((void *)mpi_fortran_##name##_)
#endif

#define DECLARE_COMMON_BLOCK(type, name, length) extern EXPORT type name[length];
COMMON_BLOCKS(DECLARE_COMMON_BLOCK)

#ifndef ABI_IS_STANDARD
extern EXPORT MPI_Fint *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE;
extern EXPORT MPI_F08_status *MPI_F08_STATUS_IGNORE, *MPI_F08_STATUSES_IGNORE;
#endif

/* The block and position apply to MPICH's ABI, and the name to the others. */
#define FORTRAN_BOTTOM SENTINEL(bottom, mpipriv1_, 0)
#define FORTRAN_IN_PLACE SENTINEL(in_place, mpipriv1_, 1)
#define FORTRAN_STATUS_IGNORE SENTINEL(status_ignore, mpipriv1_, 2)
#define FORTRAN_STATUSES_IGNORE SENTINEL(statuses_ignore, mpipriv2_, 0)
#define FORTRAN_ERRCODES_IGNORE SENTINEL(errcodes_ignore, mpipriv2_, STATUS_INTEGERS)
#define FORTRAN_ARGVS_NULL SENTINEL(argvs_null, mpiprivc_, 0)
#define FORTRAN_ARGV_NULL SENTINEL(argv_null, mpiprivc_, 1)
#define FORTRAN_UNWEIGHTED SENTINEL(unweighted, mpifcmb5_, 0)
#define FORTRAN_WEIGHTS_EMPTY SENTINEL(weights_empty, mpifcmb9_, 0)
#define FORTRAN_BUFFER_AUTOMATIC SENTINEL(buffer_automatic, mpifcmba_, 0)
