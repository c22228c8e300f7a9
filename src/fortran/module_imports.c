/* The procedures that programs import from inside MPICH's and Open MPI's modules: MPI_Sizeof for each type,
 * and the comparisons and conversions of handles. Those for statuses are in predefined.c. */
#include "fortran/glue.h"

#ifndef ABI_IS_STANDARD
#define SIZEOF_PARAMETERS (const void *variable, int *size, int *error)
#define SIZEOF_ALIAS(name, bytes) EXPORT void name SIZEOF_PARAMETERS WEAK_ALIAS(sizeof_##bytes);
#define DEFINE_SIZEOF(bytes)                                                                                 \
    static void sizeof_##bytes SIZEOF_PARAMETERS                                                             \
    {                                                                                                        \
        (void)variable;                                                                                      \
        *size = bytes;                                                                                       \
        if (error)                                                                                           \
            *error = MPI_SUCCESS;                                                                            \
    }

DEFINE_SIZEOF(1)
DEFINE_SIZEOF(2)
DEFINE_SIZEOF(4)
DEFINE_SIZEOF(8)
DEFINE_SIZEOF(16)

static int are_equal(const int *left, const int *right)
{
    return *left == *right;
}

static int differ(const int *left, const int *right)
{
    return *left != *right;
}

#define COMPARISON_ALIASES(equal, unequal)                                                                   \
    EXPORT int equal(const int *left, const int *right) WEAK_ALIAS(are_equal);                               \
    EXPORT int unequal(const int *left, const int *right) WEAK_ALIAS(differ);

#ifdef ABI_IS_MPICH
static int same_handle(int handle)
{
    return handle;
}

/* mpi_f08 also compares a handle with an integer, on either side. */
#define F08_COMPARISONS(stem)                                                                                \
    COMPARISON_ALIASES(stem##_eq, stem##_neq)                                                                \
    COMPARISON_ALIASES(stem##_f08_eq_f, stem##_f08_neq_f)                                                    \
    COMPARISON_ALIASES(stem##_f_eq_f08, stem##_f_neq_f08)
#define HANDLE_PROCEDURES(kind)                                                                              \
    COMPARISON_ALIASES(__mpi_constants_MOD_##kind##eq, __mpi_constants_MOD_##kind##neq)                      \
    F08_COMPARISONS(__mpi_f08_types_MOD_mpi_##kind)                                                          \
    EXPORT int __mpi_f08_types_MOD_mpi_##kind##_c2f(int handle) WEAK_ALIAS(same_handle);                     \
    EXPORT int __mpi_f08_types_MOD_mpi_##kind##_f2c(int handle) WEAK_ALIAS(same_handle);

F08_COMPARISONS(__mpi_f08_types_MOD_mpix_stream)

#define SIZEOF(type, bytes)                                                                                  \
    SIZEOF_ALIAS(__mpi_sizeofs_MOD_mpi_sizeof_##type, bytes)                                                 \
    SIZEOF_ALIAS(__mpi_sizeofs_MOD_mpi_sizeof_##type##v, bytes)

/* Older releases give no size to the default kinds. */
SIZEOF(ch, 1)
SIZEOF(ch1, 1)
SIZEOF(l, 4)
SIZEOF(l4, 4)
SIZEOF(i, 4)
SIZEOF(i1, 1)
SIZEOF(i2, 2)
SIZEOF(i4, 4)
SIZEOF(i8, 8)
SIZEOF(r, 4)
SIZEOF(d, 8)
SIZEOF(r4, 4)
SIZEOF(r8, 8)
SIZEOF(cx, 8)
SIZEOF(cx8, 8)
SIZEOF(cx16, 16)
#else
#define HANDLE_PROCEDURES(kind)                                                                              \
    COMPARISON_ALIASES(__mpi_types_MOD_ompi_##kind##_op_eq, __mpi_types_MOD_ompi_##kind##_op_ne)             \
    COMPARISON_ALIASES(__mpi_f08_types_MOD_ompi_##kind##_op_eq, __mpi_f08_types_MOD_ompi_##kind##_op_ne)
#define RANK(type, rank, bytes)                                                                              \
    SIZEOF_ALIAS(mpi_sizeof_##type##_##rank##_, bytes) SIZEOF_ALIAS(pmpi_sizeof_##type##_##rank##_, bytes)
#define RANKS(type, a, b, c, d, bytes)                                                                       \
    RANK(type, a, bytes) RANK(type, b, bytes) RANK(type, c, bytes) RANK(type, d, bytes)
#define SIZEOF(type, bytes)                                                                                  \
    RANKS(type, scalar, r1, r2, r3, bytes)                                                                   \
    RANKS(type, r4, r5, r6, r7, bytes)                                                                       \
    RANKS(type, r8, r9, r10, r11, bytes)                                                                     \
    RANKS(type, r12, r13, r14, r15, bytes)

DEFINE_SIZEOF(32)

SIZEOF(character, 1)
SIZEOF(logical, 4)
SIZEOF(int8, 1)
SIZEOF(int16, 2)
SIZEOF(int32, 4)
SIZEOF(int64, 8)
SIZEOF(real32, 4)
SIZEOF(real64, 8)
SIZEOF(real128, 16)
SIZEOF(complex32, 8)
SIZEOF(complex64, 16)
SIZEOF(complex128, 32)
#endif

HANDLE_PROCEDURES(comm)
HANDLE_PROCEDURES(datatype)
HANDLE_PROCEDURES(errhandler)
HANDLE_PROCEDURES(file)
HANDLE_PROCEDURES(group)
HANDLE_PROCEDURES(info)
HANDLE_PROCEDURES(message)
HANDLE_PROCEDURES(op)
HANDLE_PROCEDURES(request)
HANDLE_PROCEDURES(session)
HANDLE_PROCEDURES(win)
#endif
