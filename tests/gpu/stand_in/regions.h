/* The addresses that the driver knows. Those of device memory lie in a range that the host cannot touch, and
 * their contents lie elsewhere. */
#pragma once

#include "storage.h"

enum region_kind {
    REGION_DEVICE,
    REGION_POOL,
    REGION_IMPORTED,
    REGION_RESERVED, /* by cuMemAddressReserve */
    REGION_MAPPED,   /* by cuMemMap, within a reserved one */
    REGION_ALIAS,    /* see STAND_IN_ALIAS_BIT */
    REGION_MANAGED,
    REGION_PINNED,
    REGION_REGISTERED,
};

struct region {
    struct link link;
    enum region_kind kind;
    cuda_address start;
    size_t size;
    char *contents;
    struct storage *storage; /* of which it holds a reference; NULL for the host's memory */
    cuda_context context;    /* NULL for memory that outlives contexts */
    int device;
    unsigned reaching_devices; /* a bit for each whose every context may touch it from a kernel */
    unsigned long long buffer_id;
    struct list parts;          /* of REGION_RESERVED */
    struct region *reservation; /* of REGION_MAPPED */
    cuda_address owners_start;  /* of REGION_IMPORTED */
    int opens;                  /* likewise */
};

enum { ALL_DEVICES = (1 << STAND_IN_MOST_DEVICES) - 1 };

/* By address. The parts of reserved ones are not in it. */
extern struct region **regions;
extern int region_count;

static inline bool is_on_host(const struct region *region)
{
    return !region || region->kind >= REGION_PINNED;
}

/* One without a start gets the lowest free address of device memory. If there is none, it releases the
 * storage and gives NULL. */
struct region *region_add(struct region model, size_t alignment);
void region_remove(struct region *region);
void regions_remove_all(cuda_context context);

/* NULL for pageable memory. */
struct region *region_at(cuda_address address);

/* The contents from an address to the end of its region. */
struct span {
    char *contents;
    size_t size; /* zero if the address is out of reach */
    bool is_imported;
};

/* As a kernel of that context sees it, or for NULL as a copy does, which reaches pageable memory too. */
struct span span_at(cuda_address address, cuda_context context);
