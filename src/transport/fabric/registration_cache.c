#include "transport/fabric/registration_cache.h"

#include <stdlib.h>

#include "memory/gpu.h"
#include "os/large_stack.h"
#include "transport/fabric/endpoint.h"

int registrations_in_use;

static int register_with_provider(void *memory)
{
    return provider->register_memory(memory);
}

/* A card cannot reach managed memory, which moves. */
static bool is_within_reach(const struct payload *memory)
{
    return !memory->kind || (fabric_port.takes_gpu_memory && !memory->kind->is_mixed &&
                             memory_query(payload_start(memory)).type == MEMORY_DEVICE);
}

struct fabric_registration *registration_acquire(const struct payload *memory, bool is_writable)
{
    struct fabric_registration *own = is_within_reach(memory) ? malloc(sizeof *own) : NULL;
    if (!own)
        return NULL;
    own->memory = (struct fabric_memory){.address = payload_start(memory),
                                         .length = memory->bytes,
                                         .is_writable = is_writable,
                                         .gpu = memory->kind ? memory->kind->gpu->device : NO_GPU};
    if (!large_stack_call(register_with_provider, &own->memory)) {
        free(own);
        return NULL;
    }
    own->registration = (struct registration){own->memory.key, (int64_t)own->memory.key_length};
    fabric_counters.registrations++;
    registrations_in_use++;
    return own;
}

void registration_release(struct fabric_registration *registration)
{
    provider->deregister(&registration->memory);
    registrations_in_use--;
    free(registration);
}
