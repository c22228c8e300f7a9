#include "observe/sites.h"

#include <dlfcn.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/call.h"
#include "base/error.h"
#include "base/system.h"

#define FIRST_PATIENCE SECOND

static void *sites;

void *require_memory(void *memory)
{
    if (!memory)
        error_fatal("out of memory for the checks of --check");
    return memory;
}

void **ledger_at(struct ledger *ledger, size_t index)
{
    if (index >= ledger->capacity) {
        size_t capacity = 2 * index + 1;
        ledger->items = require_memory(reallocarray(ledger->items, capacity, sizeof(void *)));
        memset(ledger->items + ledger->capacity, 0, (capacity - ledger->capacity) * sizeof(void *));
        ledger->capacity = capacity;
    }
    return &ledger->items[index];
}

static int compare_sites(const void *first, const void *second)
{
    const struct site *left = first;
    const struct site *right = second;
    if (left->origin != right->origin)
        return (uintptr_t)left->origin < (uintptr_t)right->origin ? -1 : 1;
    return strcmp(left->function, right->function);
}

static bool is_in_library(const void *address)
{
    Dl_info module;
    return !address || (dladdr(address, &module) && strncmp(basename(module.dli_fname), "libmpi", 6) == 0);
}

static struct site *site_at(const void *origin)
{
    struct site key = {.origin = origin, .function = caller.function, .patience = FIRST_PATIENCE};
    struct site **known = tfind(&key, &sites, compare_sites);
    if (known)
        return *known;
    struct site *site = require_memory(malloc(sizeof *site));
    *site = key;
    site->is_in_library = is_in_library(origin);
    char place[PLACE_LIMIT];
    place_describe(site->is_in_library ? NULL : origin, place);
    snprintf(site->name, sizeof site->name, "%s%s%s", site->function, place[0] ? " at " : "", place);
    require_memory(tsearch(site, &sites, compare_sites));
    return site;
}

struct site *site_of_call(void)
{
    struct site *site = site_at(caller.origin);
    return site->is_in_library ? site_at(place_of_call()) : site;
}
