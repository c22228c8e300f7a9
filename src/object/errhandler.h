/* Error handlers. An owner whose handler is NULL has MPI_ERRORS_ARE_FATAL, as a new window should. */
#pragma once

#include "api/handles.h"

int errhandler_prepare(void);

/* Runs a handler, and returns the code for the program. It is the handler of the owner given to
 * errhandler_blame in this call, or else of `owner`, or else the one set on MPI_COMM_SELF, or else that of
 * MPI_COMM_WORLD. A private communicator stands for its host. May be called with or without the library's
 * lock. */
COLD int errhandler_raise(struct owner *owner, int error);

/* For an error that no call returns, and under the lock. It leaves alone what the current call has blamed.
 * False if the handler is MPI_ERRORS_RETURN, so that the program has not heard of the error. */
COLD bool errhandler_raise_in_background(const struct owner *owner, int error);

/* Selects the handler for the error that this call is about to return, where the parameters do not name its
 * owner: a request's communicator, say. The handler is copied at once, so the owner may be destroyed before
 * the error is raised. Call it only if the call fails. Accepts NULL. */
COLD void errhandler_blame(struct owner *owner);

/* The same for an owner that could not be made. The handler gets the null handle of the kind. */
COLD void errhandler_blame_new_object(enum object_kind kind, const struct errhandler *errhandler);

/* The handler that the job was started with, or NULL. The predefined communicators begin with it, and it
 * takes the errors that have no owner outside the world model. */
struct errhandler *errhandler_initial(void);

/* MPI_FILE_NULL as an owner. New files inherit its handler, which also takes I/O errors that have no file. */
struct owner *errhandler_file_default(void);

/* Replaces the owner's handler, which is counted as a reference. Pass NULL before destroying the owner. */
void errhandler_attach(struct owner *owner, struct errhandler *errhandler);

/* Checks the handler that a program gives for an owner yet to be made. The null handle gives NULL. */
int errhandler_for_new_object(enum object_kind kind, MPI_Errhandler handle, struct errhandler **errhandler);

/* The MPI functions, for all four kinds. Each `owner` starts with a struct owner; NULL is MPI_FILE_NULL. */
int errhandler_create(enum object_kind kind, any_function *function, struct errhandler **errhandler);
int errhandler_set(void *owner, struct errhandler *errhandler);
int errhandler_get(void *owner, struct errhandler **errhandler);
int errhandler_call(void *owner, int code);
int errhandler_free(struct errhandler **errhandler);
