/* Ranges of this process's addresses, and what is mapped there. */
#pragma once

#include "os/compiler.h"

struct address_range {
    uintptr_t start;
    uintptr_t end; /* the first address after it */
};

static inline struct address_range range_of(const void *address, size_t length)
{
    return (struct address_range){(uintptr_t)address, (uintptr_t)address + length};
}

static inline size_t range_length(struct address_range range)
{
    return range.end - range.start;
}

static inline bool range_contains(struct address_range outer, struct address_range inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

/* The pages that it touches. */
struct address_range range_in_pages(struct address_range range);

/* A line of /proc/self/maps. */
struct mapping {
    struct address_range range;
    bool is_private_and_writable;
    bool is_anonymous;
};

/* False if nothing is mapped there, or a sandbox hides the list. */
bool mapping_find(uintptr_t address, struct mapping *found);

/* The page in which the main program's initialized variables end and its zeroed ones begin. It is mapped from
 * the program's file, unlike those that follow. Empty if no page holds both. */
struct address_range program_data_boundary(void);
