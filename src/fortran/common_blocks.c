/* Gives the sentinels' common blocks one address in the whole process.
 *
 * Every library that uses mpif.h or the mpi module has its own copy of the blocks. The loader binds each
 * reference to the first copy in the global scope, so usually all agree. With RTLD_LOCAL, as Python loads
 * extensions, no copy is global: each library would use its own, and Dunlin the first library's.
 *
 * So when Dunlin's Fortran library is loaded that way, it puts the addresses that it was bound to into the
 * global scope, where later libraries find them before their own. Making the first library global would do
 * that too, but its other symbols would then replace those of the same name in later ones.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "fortran/global_sentinels.h"

static bool are_blocks_global(void)
{
    void *program = dlopen(NULL, RTLD_LAZY);
    bool are_global = program != NULL;
#define CHECK_BLOCK(type, name, length) are_global = are_global && dlsym(program, #name);
    COMMON_BLOCKS(CHECK_BLOCK)
    return are_global;
}

/* The table is filled before the module's symbols can be found. */
static bool make_blocks_global(void)
{
    void *module = dlopen("$ORIGIN/" SENTINELS_MODULE, RTLD_NOW | RTLD_LOCAL);
    struct block_addresses *addresses = module ? dlsym(module, "dunlin_blocks") : NULL;
    if (!addresses)
        return false;
#define STORE_ADDRESS(type, name, length) addresses->name = name;
    COMMON_BLOCKS(STORE_ADDRESS)
    return dlopen("$ORIGIN/" SENTINELS_MODULE, RTLD_NOW | RTLD_GLOBAL);
}

__attribute__((constructor)) static void give_sentinels_one_address(void)
{
    if (!are_blocks_global() && !make_blocks_global()) {
        fprintf(stderr,
                "dunlin: Fortran code that is loaded by dlopen needs the whole of Dunlin's lib folder: %s\n",
                dlerror());
        exit(EXIT_FAILURE);
    }
#ifndef ABI_IS_STANDARD
    /* The C library may have been loaded earlier, and bound to its own copies. */
    MPI_F_STATUS_IGNORE = FORTRAN_STATUS_IGNORE;
    MPI_F_STATUSES_IGNORE = FORTRAN_STATUSES_IGNORE;
    MPI_F08_STATUS_IGNORE = F08_SENTINEL(STATUS_IGNORE);
    MPI_F08_STATUSES_IGNORE = F08_SENTINEL(STATUSES_IGNORE);
#endif
}
