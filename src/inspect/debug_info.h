/* Looks up an address in the symbols and DWARF line tables of an ELF file, through elfutils' libdw, which is
 * loaded at the first look-up. Only local files are read. Call these under the library's lock. */
#pragma once

#include <stdint.h>

/* The texts are NULL if unknown, and last until debug_info_close. `function` is set only without `file`. */
struct source_line {
    const char *function;
    const char *file;
    int number;
};

/* `address` is as the file has it, without the offset at which the file was loaded. */
struct source_line debug_info_find(const char *path, uint64_t address);

/* Closes the files. They stay open between look-ups, since decompressing a large program's tables is slow. */
void debug_info_close(void);
