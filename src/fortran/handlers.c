/* User-defined operations and error handlers, whose callbacks get a handle by address and no extra state.
 *
 * In the standard ABI and MPICH's, a C handle starts with the bytes of its Fortran form, so C can call a
 * Fortran procedure directly. Open MPI's ABI needs a trampoline that converts the handle. There is no state
 * to identify the procedure, so each procedure gets its own trampoline.
 */
#include <stdatomic.h>

#include "fortran/callbacks.h"

enum role { FOR_COMM, FOR_WIN, FOR_FILE, FOR_SESSION, FOR_OP };

#ifndef ABI_IS_OPENMPI
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a handle's first bytes are its low ones");

static int wrap_procedure(any_function **procedure, enum role role)
{
    (void)procedure;
    (void)role;
    return MPI_SUCCESS;
}
#else
enum { TRAMPOLINES = 64 };

static _Atomic(any_function *) procedures[FOR_OP + 1][TRAMPOLINES];

static void call_op(int slot, void *in, void *inout, void *count, const MPI_Datatype *datatype)
{
    ((void (*)(void *, void *, void *, int *))procedures[FOR_OP][slot])(in, inout, count,
                                                                        &(int){PMPI_Type_toint(*datatype)});
}

static void call_errhandler(enum role role, int slot, int handle, int *code)
{
    ((void (*)(int *, int *))procedures[role][slot])(&handle, code);
}

#define DEFINE_ERRHANDLER_TRAMPOLINE(role, stem, number)                                                     \
    static void trampoline_##stem##_##number(const MPI_##stem *handle, int *code, ...)                       \
    {                                                                                                        \
        call_errhandler(role, number, PMPI_##stem##_toint(*handle), code);                                   \
    }
#define DEFINE_TRAMPOLINES(number)                                                                           \
    DEFINE_ERRHANDLER_TRAMPOLINE(FOR_COMM, Comm, number)                                                     \
    DEFINE_ERRHANDLER_TRAMPOLINE(FOR_WIN, Win, number)                                                       \
    DEFINE_ERRHANDLER_TRAMPOLINE(FOR_FILE, File, number)                                                     \
    DEFINE_ERRHANDLER_TRAMPOLINE(FOR_SESSION, Session, number)                                               \
    static void trampoline_Op_##number(void *in, void *inout, void *count, MPI_Datatype *datatype)           \
    {                                                                                                        \
        call_op(number, in, inout, count, datatype);                                                         \
    }
#define LIST_TRAMPOLINES(number)                                                                             \
    {(any_function *)trampoline_Comm_##number, (any_function *)trampoline_Win_##number,                      \
     (any_function *)trampoline_File_##number, (any_function *)trampoline_Session_##number,                  \
     (any_function *)trampoline_Op_##number},

/* The numbers are octal. */
#define EIGHT(each, high)                                                                                    \
    each(high##0) each(high##1) each(high##2) each(high##3) each(high##4) each(high##5) each(high##6)        \
        each(high##7)
#define ALL(each)                                                                                            \
    EIGHT(each, 00)                                                                                          \
    EIGHT(each, 01)                                                                                          \
    EIGHT(each, 02) EIGHT(each, 03) EIGHT(each, 04) EIGHT(each, 05) EIGHT(each, 06) EIGHT(each, 07)

ALL(DEFINE_TRAMPOLINES)

/* Replaces the procedure by its trampoline. */
static int wrap_procedure(any_function **procedure, enum role role)
{
    static any_function *const trampolines[TRAMPOLINES][FOR_OP + 1] = {ALL(LIST_TRAMPOLINES)};
    for (int slot = 0; slot < TRAMPOLINES; slot++) {
        any_function *owner = NULL;
        if (atomic_compare_exchange_strong(&procedures[role][slot], &owner, *procedure) ||
            owner == *procedure) {
            *procedure = trampolines[slot][role];
            return MPI_SUCCESS;
        }
    }
    return fortran_raise(MPI_ERR_OTHER,
                         "Open MPI's ABI allows 64 different Fortran procedures for each kind of callback");
}
#endif

int fortran_comm_create_errhandler(any_function *function, MPI_Errhandler *errhandler)
{
    int error = wrap_procedure(&function, FOR_COMM);
    return error ? error : MPI_Comm_create_errhandler((MPI_Comm_errhandler_function *)function, errhandler);
}

int fortran_win_create_errhandler(any_function *function, MPI_Errhandler *errhandler)
{
    int error = wrap_procedure(&function, FOR_WIN);
    return error ? error : MPI_Win_create_errhandler((MPI_Win_errhandler_function *)function, errhandler);
}

int fortran_file_create_errhandler(any_function *function, MPI_Errhandler *errhandler)
{
    int error = wrap_procedure(&function, FOR_FILE);
    return error ? error : MPI_File_create_errhandler((MPI_File_errhandler_function *)function, errhandler);
}

int fortran_session_create_errhandler(any_function *function, MPI_Errhandler *errhandler)
{
    int error = wrap_procedure(&function, FOR_SESSION);
    return error ? error
                 : MPI_Session_create_errhandler((MPI_Session_errhandler_function *)function, errhandler);
}

int fortran_op_create(any_function *function, int commutes, MPI_Op *op)
{
    int error = wrap_procedure(&function, FOR_OP);
    return error ? error : MPI_Op_create((MPI_User_function *)function, commutes, op);
}

int fortran_op_create_c(any_function *function, int commutes, MPI_Op *op)
{
    int error = wrap_procedure(&function, FOR_OP);
    return error ? error : PMPI_Op_create_c((MPI_User_function_c *)function, commutes, op);
}
