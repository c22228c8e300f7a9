#include "p2p/handle_cache.h"

/* An unused entry would match a handle of zero, so that handle's place starts with one that belongs
 * elsewhere. */
struct known known = {.types[0].handle = 1, .comms[0].handle = 1};

void known_add(struct comm *comm, const struct datatype *datatype)
{
    if (!datatype->is_predefined || !datatype->is_contiguous)
        return;
    uintptr_t type_handle = (uintptr_t)datatype_to_handle(datatype);
    uintptr_t comm_handle = (uintptr_t)comm_to_handle(comm);
    known.types[known_place(type_handle)] = (struct known_type){type_handle, datatype->size};
    known.comms[known_place(comm_handle)] = (struct known_comm){comm_handle, comm};
}
