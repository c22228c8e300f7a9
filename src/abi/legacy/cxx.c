/* Open MPI 4's mpi.h makes every C++ file refer to these few parts of the C++ bindings, even one that uses
 * the C interface alone. They form libmpi_cxx.so.40. The bindings themselves, which MPI 3.0 removed, are not
 * here. */
#include <stdio.h>

#include "include/mpi.h"
#include "os/compiler.h"

struct cxx_object {
    const void *methods;
    union {
        MPI_Comm comm;
        MPI_Datatype datatype;
        MPI_Win win;
    };
};

EXPORT void construct_comm(struct cxx_object *self) __asm__("_ZN3MPI4CommC2Ev");
EXPORT void free_datatype(struct cxx_object *self) __asm__("_ZN3MPI8Datatype4FreeEv");
EXPORT void free_win(struct cxx_object *self) __asm__("_ZN3MPI3Win4FreeEv");
EXPORT void refuse_operation(void) __asm__("ompi_op_set_cxx_callback");
EXPORT void ompi_mpi_cxx_op_intercept(void) __attribute__((alias("ompi_op_set_cxx_callback")));

/* The class is abstract, so a derived one's constructor goes on to set the methods. */
void construct_comm(struct cxx_object *self)
{
    self->comm = MPI_COMM_NULL;
}

void free_datatype(struct cxx_object *self)
{
    MPI_Type_free(&self->datatype);
}

void free_win(struct cxx_object *self)
{
    MPI_Win_free(&self->win);
}

void refuse_operation(void)
{
    fputs("dunlin: MPI::Op::Init: Dunlin lacks the C++ bindings, which MPI 3.0 removed; use MPI_Op_create\n",
          stderr);
    PMPI_Abort(MPI_COMM_WORLD, 1);
}
