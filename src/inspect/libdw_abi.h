/* The part of the binary interface of elfutils' libdw.so.1 that Dunlin uses, so that a build needs none of
 * its headers. Release 0.174, the first of RHEL 8, has all of it. A test holds it against libdwfl.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LIBDW "libdw.so.1"

typedef struct Dwfl Dwfl;
typedef struct Dwfl_Module Dwfl_Module;
typedef struct Dwarf_Line_s Dwarf_Line;

/* libdw's type for a compilation unit has no tag, so the test supplies it. */
#ifndef LIBDW_UNIT
#define LIBDW_UNIT struct libdw_unit
#endif
typedef LIBDW_UNIT libdw_unit;

typedef int libdw_find_debuginfo(Dwfl_Module *module, void **data, const char *name, uint64_t base,
                                 const char *path, const char *link, uint32_t checksum, char **found_path);

struct libdw_callbacks {
    void *find_elf;
    libdw_find_debuginfo *find_debuginfo;
    void *section_address;
    char **debuginfo_path;
};

#ifndef LIBDW_CALLBACKS
#define LIBDW_CALLBACKS struct libdw_callbacks
#endif

/* crc32 is zlib's, which libdw links. */
#define LIBDW_FUNCTIONS(X)                                                                                   \
    X(Dwfl *, dwfl_begin, (const LIBDW_CALLBACKS *))                                                         \
    X(void, dwfl_end, (Dwfl *))                                                                              \
    X(Dwfl_Module *, dwfl_report_elf, (Dwfl *, const char *, const char *, int, uint64_t, bool))             \
    X(int, dwfl_build_id_find_debuginfo,                                                                     \
      (Dwfl_Module *, void **, const char *, uint64_t, const char *, const char *, uint32_t, char **))       \
    X(const char *, dwfl_module_addrname, (Dwfl_Module *, uint64_t))                                         \
    X(libdw_unit *, dwfl_module_nextcu, (Dwfl_Module *, libdw_unit *, uint64_t *))                           \
    X(int, dwarf_haspc, (libdw_unit *, uint64_t))                                                            \
    X(Dwarf_Line *, dwarf_getsrc_die, (libdw_unit *, uint64_t))                                              \
    X(int, dwarf_lineno, (Dwarf_Line *, int *))                                                              \
    X(const char *, dwarf_linesrc, (Dwarf_Line *, uint64_t *, uint64_t *))                                   \
    X(unsigned long, crc32, (unsigned long, const unsigned char *, unsigned))
