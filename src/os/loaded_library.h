/* Notices that the program has loaded a certain shared library, at the cost of two loads for each look.
 *
 * The dynamic loader appends each library to a list, so nothing has been loaded while the list's last link is
 * still NULL. That link must be in a library that is never unloaded: the loader itself if it is last, or else
 * an empty marker library that is loaded for the purpose.
 */
#pragma once

#include "os/compiler.h"

struct library_watch {
    /* Points to NULL only while the library is known not to be loaded. Starts as LIBRARY_WATCH_UNKNOWN. */
    void *const volatile *link;
    const char *name; /* how its file's name starts */

    void *handle; /* once it is found; it then stays loaded */
    void *marker;
    unsigned long long loads_seen;
    int quiet_looks;
};

extern INTERNAL void *const library_watch_unknown;

#define LIBRARY_WATCH_UNKNOWN (&library_watch_unknown)

static inline bool library_may_be_loaded(const struct library_watch *watch)
{
    return unlikely(*watch->link != NULL);
}

/* Sets `handle` if the library is loaded. `load_marker` returns the marker's handle, or NULL. Without one,
 * each look takes the loader's lock. */
void library_watch_look(struct library_watch *watch, void *(*load_marker)(void));
