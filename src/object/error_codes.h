/* Error classes and codes: the standard's, those that a program adds, and their texts. */
#pragma once

#include "api/mpi_types.h"

/* The value of the attribute MPI_LASTUSEDCODE. */
extern int code_last_class;

/* As in "MPI_ERR_RANK". NULL unless the code is one of the standard's classes. */
const char *code_name(int code);

/* What the code means in general. NULL if there is no such code. */
const char *code_text(int code);

/* The MPI functions. */
int code_get_class(int code, int *error_class);
int code_get_string(int code, char *string, int *length);
int code_add_class(int *error_class);
int code_add(int error_class, int *code);
int code_add_string(int code, const char *string);
int code_remove_class(int error_class);
int code_remove(int code);
int code_remove_string(int code);
