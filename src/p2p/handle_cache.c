#include "p2p/handle_cache.h"

/* An empty entry would match a handle of zero, so slot 0 starts with a handle that belongs elsewhere. */
struct handle_cache handle_cache = {.types[0].handle = 1, .comms[0].handle = 1};

void handle_cache_add(struct comm *comm, const struct datatype *datatype)
{
    if (!datatype->is_predefined || !datatype->is_contiguous)
        return;
    uintptr_t type_handle = (uintptr_t)datatype_to_handle(datatype);
    uintptr_t comm_handle = (uintptr_t)comm_to_handle(comm);
    handle_cache.types[handle_cache_slot(type_handle)] = (struct cached_type){type_handle, datatype->size};
    handle_cache.comms[handle_cache_slot(comm_handle)] = (struct cached_comm){comm_handle, comm};
}
