/* Sessions and their process sets. Groups and communicators point to the session that they derive from, until
 * it is finalized. */
#pragma once

#include "engine/group.h"

struct session {
    struct owner owner;
    int thread_level;
    char *memory_kinds; /* that its info requested, from malloc; or NULL */
    struct bsend_pool *bsend_pool;
};

enum process_set { SET_WORLD, SET_SELF, PROCESS_SETS };

extern INTERNAL const char *const process_set_names[PROCESS_SETS];

/* PROCESS_SETS if no set has the name. */
enum process_set session_find_set(const char *name);
