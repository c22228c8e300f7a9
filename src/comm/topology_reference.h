/* The part of a virtual topology that communicators use: its neighbours and its reference count. */
#pragma once

#include <stdlib.h>

#include "coll/algorithms/neighborhood.h"

/* Every struct topology starts with this, and is one block from malloc. */
struct topology_header {
    struct neighbors neighbors;
    int64_t references;
};

/* Both accept NULL. */
static inline struct topology *topology_retain(struct topology *topology)
{
    if (topology)
        ((struct topology_header *)topology)->references++;
    return topology;
}

static inline void topology_release(struct topology *topology)
{
    if (topology && --((struct topology_header *)topology)->references == 0)
        free(topology);
}
