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

#define DECLARE_SENTINEL(type, name, length) extern EXPORT type name[length];
COMMON_BLOCKS(DECLARE_SENTINEL)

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

/* MPICH's mpi_f08 has a second set, which are module variables. In the other ABIs it uses the blocks. */
#ifdef ABI_IS_MPICH
#define F08_VARIABLES(each)                                                                                  \
    each(int, F08_BOTTOM, 1) each(int, F08_IN_PLACE, 1) each(int, F08_BUFFER_AUTOMATIC, 1)                   \
        each(int, F08_STATUS_IGNORE, STATUS_INTEGERS) each(int, F08_STATUSES_IGNORE, STATUS_INTEGERS)        \
            each(int, F08_ERRCODES_IGNORE, 1) each(char, F08_ARGV_NULL, 1) each(char, F08_ARGVS_NULL, 1)     \
                each(int, F08_UNWEIGHTED, 1) each(int, F08_WEIGHTS_EMPTY, 1)
#define F08_BOTTOM MPIR_F08_MPI_BOTTOM
#define F08_IN_PLACE MPIR_F08_MPI_IN_PLACE
#define F08_STATUS_IGNORE MPIR_F08_MPI_STATUS_IGNORE_OBJ
#define F08_STATUSES_IGNORE MPIR_F08_MPI_STATUSES_IGNORE_OBJ
#define F08_ERRCODES_IGNORE __mpi_f08_link_constants_MOD_mpi_errcodes_ignore
#define F08_ARGVS_NULL __mpi_f08_link_constants_MOD_mpi_argvs_null
#define F08_ARGV_NULL __mpi_f08_link_constants_MOD_mpi_argv_null
#define F08_UNWEIGHTED __mpi_f08_link_constants_MOD_mpi_unweighted
#define F08_WEIGHTS_EMPTY __mpi_f08_link_constants_MOD_mpi_weights_empty
#define F08_BUFFER_AUTOMATIC __mpi_f08_link_constants_MOD_mpi_buffer_automatic
#define F08_SENTINEL(name) ((void *)F08_##name)
#define IS_SENTINEL(address, name) ((address) == FORTRAN_##name || (address) == (void *)F08_##name)
#else
#define F08_VARIABLES(each)
#define F08_SENTINEL(name) FORTRAN_##name
#define IS_SENTINEL(address, name) ((address) == FORTRAN_##name)
#endif

F08_VARIABLES(DECLARE_SENTINEL)
