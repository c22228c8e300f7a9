/* Fortran's attributes, and the calls that take a Fortran procedure. */
#pragma once

#include "fortran/glue.h"

/* C must see an attribute that Fortran set as a pointer to the value. */
void *glue_attribute(struct glue *glue, MPI_Aint value);
MPI_Aint fortran_attribute_value(int keyval, void *attribute);

int fortran_comm_create_keyval(any_function *on_copy, any_function *on_delete, int *keyval, MPI_Aint state);
int fortran_type_create_keyval(any_function *on_copy, any_function *on_delete, int *keyval, MPI_Aint state);
int fortran_win_create_keyval(any_function *on_copy, any_function *on_delete, int *keyval, MPI_Aint state);
int fortran_keyval_create(any_function *on_copy, any_function *on_delete, int *keyval, MPI_Aint state);

int fortran_comm_create_errhandler(any_function *function, MPI_Errhandler *errhandler);
int fortran_win_create_errhandler(any_function *function, MPI_Errhandler *errhandler);
int fortran_file_create_errhandler(any_function *function, MPI_Errhandler *errhandler);
int fortran_session_create_errhandler(any_function *function, MPI_Errhandler *errhandler);
#define fortran_errhandler_create fortran_comm_create_errhandler

int fortran_op_create(any_function *function, int commutes, MPI_Op *op);
int fortran_op_create_c(any_function *function, int commutes, MPI_Op *op);

int fortran_grequest_start(any_function *query, any_function *release, any_function *cancel, MPI_Aint *state,
                           MPI_Request *request);

int fortran_register_datarep(const char *name, any_function *read, any_function *write, any_function *extent,
                             MPI_Aint state);
int fortran_register_datarep_c(const char *name, any_function *read, any_function *write,
                               any_function *extent, MPI_Aint state);

/* Indices into a closure's functions: for a keyval, a generalized request and a data representation. */
enum { ON_COPY, ON_DELETE };
enum { ON_QUERY, ON_FREE, ON_CANCEL };
enum { ON_READ, ON_WRITE, ON_EXTENT };

/* Fortran procedures and their extra state. The C callbacks that call them get this as their extra state. */
struct closure {
    struct closure *next;
    any_function *functions[3];
    MPI_Aint state;
    MPI_Aint *variable; /* replaces `state` in a generalized request */
    bool is_narrow;     /* the procedures take an INTEGER where others take a wider kind */
};

/* Returns a closure equal to the model, which is shared and never freed. Raises an error and returns NULL if
 * memory runs out. */
struct closure *closure_intern(struct closure model);
