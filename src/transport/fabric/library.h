/* A library for fabrics, UCX or libfabric, before it is loaded. */
#pragma once

#include "base/settings.h"
#include "transport/fabric/provider.h"

/* How well it suits this host's cards. The best that starts is used. */
enum fabric_fit {
    FIT_NONE,
    FIT_POSSIBLE,
    FIT_USUAL,
    FIT_REQUIRED, /* no other library drives some card properly */
};

struct fabric_library {
    const char *name;  /* in DUNLIN_TRANSPORTS */
    const char *title; /* in messages */
    uint8_t transport; /* its bit among the TRANSPORT_ values */

    /* It does not load the library. */
    enum fabric_fit (*fit)(void);

    /* Loads its provider from the folder. NULL, or a sentence that says why it cannot be used. Signals are
     * blocked, so threads that it starts get none. `user` lasts for good. */
    const char *(*start)(const char *folder, const struct fabric_user *user, struct fabric_port *port);
};

/* For `start`: the symbol of the module libdunlin-NAME.so, or NULL with *failure set. */
const void *fabric_module_load(const struct fabric_library *library, const char *folder,
                               const char **failure);

/* The libraries that have been tried, and why each is not used. */
enum { FABRIC_LIBRARY_LIMIT = 2 };

struct fabric_choice {
    const struct fabric_library *library;     /* NULL if none has started */
    char failures[FABRIC_LIBRARY_LIMIT][256]; /* by position; empty if it started or was not tried */
};

/* Starts the best of the libraries that DUNLIN_TRANSPORTS names, or, if it is not set, that fit. */
void fabric_choose(const struct fabric_library *const libraries[FABRIC_LIBRARY_LIMIT], const char *folder,
                   struct fabric_user *user, struct fabric_port *port, struct fabric_choice *choice);
