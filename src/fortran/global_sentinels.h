/* The interface of sentinels.so (global_sentinels.c), which the Fortran library loads on need. */
#pragma once

#include "fortran/sentinels.h"

/* The address by which the Fortran library knows each block. The module exports one, as dunlin_blocks. */
#define DECLARE_BLOCK_ADDRESS(type, name, length) void *name;
struct block_addresses {
    COMMON_BLOCKS(DECLARE_BLOCK_ADDRESS)
};
