/* Reads DWARF's line tables, versions 2 to 5, of little-endian programs. Any bytes are safe to pass. */
#pragma once

#include "wire/codec.h"

struct dwarf {
    struct reader lines;        /* .debug_line */
    struct reader strings;      /* .debug_str */
    struct reader line_strings; /* .debug_line_str */
};

struct source_line {
    const char *file; /* points into a section; NULL if the address has no line */
    int64_t number;
};

struct source_line dwarf_find_line(const struct dwarf *dwarf, uint64_t address);

/* The text at an offset in a table of strings, or NULL. */
const char *string_at(struct reader table, uint64_t offset);
