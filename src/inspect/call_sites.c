#include "inspect/call_sites.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/library_lock.h"
#include "inspect/allocation.h"
#include "os/clock.h"

#define FIRST_HOLD_LIMIT SECOND

static void *sites;

static int compare_sites(const void *first, const void *second)
{
    const struct call_site *left = first;
    const struct call_site *right = second;
    if (left->origin != right->origin)
        return (uintptr_t)left->origin < (uintptr_t)right->origin ? -1 : 1;
    return strcmp(left->function, right->function);
}

static struct call_site *site_at(const void *origin)
{
    struct call_site key = {.origin = origin, .function = caller.function, .hold_limit = FIRST_HOLD_LIMIT};
    struct call_site **known = tfind(&key, &sites, compare_sites);
    if (known)
        return *known;
    struct call_site *site = require_memory(malloc(sizeof *site));
    *site = key;
    site->is_in_library = !origin || location_is_in_library(origin);
    char location[LOCATION_LIMIT];
    location_describe(site->is_in_library ? NULL : origin, location);
    snprintf(site->name, sizeof site->name, "%s%s%s", site->function, location[0] ? " at " : "", location);
    require_memory(tsearch(site, &sites, compare_sites));
    return site;
}

struct call_site *call_site_current(void)
{
    struct call_site *site = site_at(caller.origin);
    return site->is_in_library ? site_at(location_of_call()) : site;
}
