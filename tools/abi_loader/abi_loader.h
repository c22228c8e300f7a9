/* How a program that was built for another MPI is given Dunlin instead. For mpiexec and `dunlin env`.
 *
 * Each ABI has a folder under lib/dunlin, whose libraries bear the other MPI's names. Variables point the
 * loader there. None of them loads an MPI library into a process that does not ask for one, so they are
 * harmless to whatever else inherits them, and profiling libraries keep their place in the search order.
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
    ABI_LOADER_PLAIN_VARIABLES =
        1, /* these first ones suffice unless a DT_RPATH or a full path is in the way */
};

extern const char *const abi_loader_abis[ABI_LOADER_ABIS];

/* The entry goes in front of the variable's list, which has colons between its entries. */
struct abi_loader_variable {
    const char *name;
    char entry[PATH_MAX];
};

bool abi_loader_knows(const char *abi);

/* Gives the path of a file of this installation, such as bin/mpiexec. False if it is not there. */
bool abi_loader_find_installed(const char *file, char path[PATH_MAX]);

/* Gives the path of a file in an ABI's folder. False if it is not there. */
bool abi_loader_find(const char *abi, const char *file, char path[PATH_MAX]);

/* Returns NULL, or why the ABI, which may be ABI_LOADER_AUTO, cannot be supplied. */
const char *abi_loader_variables(const char *abi, struct abi_loader_variable variables[ABI_LOADER_VARIABLES]);
