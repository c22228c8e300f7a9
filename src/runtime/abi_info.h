/* The MPI_Abi_ functions: they describe the ABI, and record the properties of the program's Fortran
 * compiler. */
#pragma once

#include "object/info.h"

int abi_get_version(int *major, int *minor);
int abi_get_info(struct info **info);
int abi_get_fortran_info(struct info **info);
int abi_set_fortran_info(const struct info *info);
int abi_get_fortran_booleans(int size, void *true_value, void *false_value, int *is_set);
int abi_set_fortran_booleans(int size, const void *true_value, const void *false_value);
