/* sentinels.so, which gives the common blocks one address in the whole process (see common_blocks.c).
 *
 * It exports each block's name and has no storage for it. The names are indirect symbols (STT_GNU_IFUNC), for
 * which the loader calls a function to learn the address, whether the reference is to code or to data.
 */
#include "fortran/global_sentinels.h"

EXPORT struct block_addresses dunlin_blocks;

#define DEFINE_INDIRECT_SYMBOL(type, name, length)                                                           \
    __attribute__((used)) static void (*resolve_##name(void))(void)                                          \
    {                                                                                                        \
        return (void (*)(void))(uintptr_t)dunlin_blocks.name;                                                \
    }                                                                                                        \
    EXPORT void indirect_##name(void) __asm__(#name) __attribute__((ifunc("resolve_" #name)));
COMMON_BLOCKS(DEFINE_INDIRECT_SYMBOL)
