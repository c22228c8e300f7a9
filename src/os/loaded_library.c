#include "os/loaded_library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

/* A short job never loads the marker, nor does a program that keeps loading libraries. */
enum { QUIET_LOOKS_BEFORE_MARKER = 1000 };

void *const library_watch_unknown = (void *)&library_watch_unknown;

struct scan {
    struct library_watch *watch;
    bool has_news;
    bool is_loader_last;
    char *path; /* of the library, from malloc */
};

static int look_at_library(struct dl_phdr_info *library, size_t size, void *argument)
{
    (void)size;
    struct scan *scan = argument;
    if (!scan->has_news && library->dlpi_adds == scan->watch->loads_seen)
        return true;
    scan->has_news = true;
    scan->watch->loads_seen = library->dlpi_adds;
    scan->is_loader_last = library->dlpi_addr == getauxval(AT_BASE) && library->dlpi_addr != 0;
    if (strncmp(basename(library->dlpi_name), scan->watch->name, strlen(scan->watch->name)) != 0)
        return false;
    scan->path = strdup(library->dlpi_name);
    scan->watch->loads_seen = 0; /* the next look tries again, should this one fail */
    scan->is_loader_last = false;
    return true;
}

/* dlopen waits for another thread that is still loading the library. */
static struct scan scan_libraries(struct library_watch *watch)
{
    struct scan scan = {.watch = watch};
    dl_iterate_phdr(look_at_library, &scan);
    if (scan.path)
        watch->handle = dlopen(scan.path, RTLD_LAZY | RTLD_NOLOAD);
    free(scan.path);
    return scan;
}

static void watch_link_of(struct library_watch *watch, void *handle)
{
    struct link_map *entry;
    if (handle && dlinfo(handle, RTLD_DI_LINKMAP, (void *)&entry) == 0)
        watch->link = (void *const *)&entry->l_next;
}

static void watch_link_of_loader(struct library_watch *watch)
{
    Dl_info symbol;
    struct link_map *entry;
    if (dladdr1((void *)getauxval(AT_BASE), &symbol, (void **)&entry, RTLD_DL_LINKMAP))
        watch->link = (void *const *)&entry->l_next;
}

/* The scan after loading the marker finds what another thread has loaded just before it. */
static void load_new_marker(struct library_watch *watch, void *(*load_marker)(void))
{
    if (watch->marker)
        dlclose(watch->marker);
    watch->marker = load_marker();
    scan_libraries(watch);
    if (watch->loads_seen != 0)
        watch_link_of(watch, watch->marker);
}

void library_watch_look(struct library_watch *watch, void *(*load_marker)(void))
{
    watch->link = LIBRARY_WATCH_UNKNOWN;
    struct scan scan = scan_libraries(watch);
    if (scan.has_news)
        watch->quiet_looks = 0;
    if (scan.is_loader_last)
        watch_link_of_loader(watch);
    else if (watch->quiet_looks <= QUIET_LOOKS_BEFORE_MARKER &&
             watch->quiet_looks++ == QUIET_LOOKS_BEFORE_MARKER)
        load_new_marker(watch, load_marker);
}
