/* Memory that is registered with the provider, and stays so for its next use.
 *
 * A card goes on using the pages that a registration found, whatever is mapped at their addresses later. So a
 * registration is used again only with evidence that its pages are still the same. There are three kinds:
 * the kernel reports changes to them (memory_monitor.h), the library knows their life (lasting_memory.h), or
 * CUDA still gives them the same buffer id. Other memory is registered for each use.
 */
#pragma once

#include "transport/fabric/provider.h"
#include "transport/transport.h"

struct fabric_registration {
    struct registration registration;
    struct fabric_memory memory; /* may cover more than was asked for, and allow more */
};

/* How many have been acquired and not released. */
extern INTERNAL int registrations_in_use;

/* For a payload of one run, which stays mapped while it is accessed. NULL if it cannot be registered. Several
 * calls may return the same one. */
struct fabric_registration *registration_acquire(const struct payload *memory, bool is_writable);
void registration_release(struct fabric_registration *registration);

/* Lets go of memory that the program has unmapped, which stays pinned until then. */
void registration_cache_poll(void);

/* Deregisters all that is not in use, and ends the monitor's thread. */
void registration_cache_clear(void);
