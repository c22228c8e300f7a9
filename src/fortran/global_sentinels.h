/* The interface of sentinels.so (global_sentinels.c), which the Fortran library loads on need. */
#pragma once

#include "fortran/sentinels.h"

/* Each block's address in the Fortran library. The module exports this table as dunlin_blocks. */
#define DECLARE_BLOCK_ADDRESS(type, name, length) void *name;
struct block_addresses {
    COMMON_BLOCKS(DECLARE_BLOCK_ADDRESS)
};
