/* The ABI loader makes a program that was built for another MPI load Dunlin. mpiexec and `dunlin env` use it.
 *
 * Each ABI has a folder under lib/dunlin, whose libraries have the other MPI's names. Environment variables
 * point the dynamic loader there. None of them loads an MPI library into a process that does not ask for one,
 * so other processes may inherit them, and profiling libraries keep their place in the search order.
 */
#pragma once

#include <limits.h>

#include "os/compiler.h"

#define ABI_LOADER_ABI_CHOICES "mpich, openmpi or standard"

/* The folder for a command in which no MPI is seen. It stands in for Open MPI alone (auto_redirect.c). */
#define ABI_LOADER_AUTO "auto"

#define ABI_LOADER_TLS_TUNABLE "glibc.rtld.optional_static_tls="

enum {
    ABI_LOADER_ABIS = 3,
    ABI_LOADER_VARIABLES = 3,
    /* This many of the variables suffice, unless a DT_RPATH or a full path overrides LD_LIBRARY_PATH. */
    ABI_LOADER_PLAIN_VARIABLES = 1,
};

extern const char *const abi_loader_abis[ABI_LOADER_ABIS];

/* An entry to prepend to a variable that holds a colon-separated list. */
struct abi_loader_variable {
    const char *name;
    char entry[PATH_MAX];
};

bool abi_loader_knows(const char *abi);

/* Gives the path of a file of this installation, such as bin/mpiexec. False if it is not there. */
bool abi_loader_find_installed(const char *file, char path[PATH_MAX]);

/* Gives the path of a file in an ABI's folder. False if it is not there. */
bool abi_loader_find(const char *abi, const char *file, char path[PATH_MAX]);

/* Fills in the variables for an ABI, or for ABI_LOADER_AUTO. Returns NULL, or why it is not available. */
const char *abi_loader_variables(const char *abi, struct abi_loader_variable variables[ABI_LOADER_VARIABLES]);
