/* What a program can learn about how it was started, and about the ABI that it runs on. */
#pragma once

#include "comm/info.h"

/* Makes MPI_INFO_ENV, with what is known before the process has joined its job. */
int environment_prepare(void);

/* Adds the size of the job, and what its launcher was asked for. */
int environment_add_job(void);

/* The MPI functions. */
int environment_create_info(int count, char **arguments, struct info **info);
int abi_get_version(int *major, int *minor);
int abi_get_info(struct info **info);
int abi_get_fortran_info(struct info **info);
int abi_set_fortran_info(const struct info *info);
int abi_get_fortran_booleans(int size, void *true_value, void *false_value, int *is_set);
int abi_set_fortran_booleans(int size, const void *true_value, const void *false_value);
