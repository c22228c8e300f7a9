/* Maps another local process's device memory. Opening a handle takes milliseconds, so mappings are cached. */
#pragma once

#include "memory/gpu.h"

/* A mapping keeps its allocation alive after the owner has freed it, so a process caches no more than this.
 */
#define IPC_CACHE_BYTES (INT64_C(2048) * MIB)

/* Names an allocation. */
struct ipc_key {
    cuda_ipc_handle handle;
    uint64_t buffer_id;
    uint64_t start; /* in its owner */
    uint64_t size;
};

/* False if the allocation cannot be shared. */
bool ipc_export(const struct memory_info *memory, struct ipc_key *key);

/* Where the allocation of a local rank starts in this GPU's context, or NULL if it is out of reach. That
 * holds until ipc_trim. */
char *ipc_map(struct gpu *gpu, int owner, const struct ipc_key *key);

/* Closes the mappings that the cache has no room for. */
void ipc_trim(struct gpu *gpu);
