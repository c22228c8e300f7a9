/* Memory that is registered with the provider. */
#pragma once

#include "transport/fabric/provider.h"
#include "transport/transport.h"

struct fabric_registration {
    struct registration registration;
    struct fabric_memory memory; /* may cover more than was asked for */
};

/* How many have been acquired and not released. */
extern INTERNAL int registrations_in_use;

/* For a payload of one run, which stays mapped until the release. NULL if it cannot be registered. */
struct fabric_registration *registration_acquire(const struct payload *memory, bool is_writable);
void registration_release(struct fabric_registration *registration);
