#include "memory/gpu_ipc.h"

#include <stdlib.h>

#include "memory/gpu_buffer.h"

enum { MOST_MAPPINGS = 256 };

/* A GPU lists them with the latest used last. */
struct mapping {
    struct link link;
    int owner;
    struct ipc_key key;
    cuda_address address; /* zero if the driver refused, which it would do again */
};

bool ipc_export(const struct memory_info *memory, struct ipc_key *key)
{
    *key = (struct ipc_key){.buffer_id = memory->buffer_id, .start = memory->start, .size = memory->size};
    return memory->has_ipc &&
           GPU_CALL(memory->gpu, cuIpcGetMemHandle, &key->handle, memory->start) == MPI_SUCCESS;
}

static void close_mapping(struct gpu *gpu, struct mapping *mapping)
{
    if (mapping->address)
        (void)GPU_CALL(gpu, cuIpcCloseMemHandle, mapping->address);
    list_remove(&gpu->ipc_mappings, &mapping->link);
    free(mapping);
}

static bool overlap(const struct ipc_key *one, const struct ipc_key *other)
{
    return one->start < other->start + other->size && other->start < one->start + one->size;
}

/* An allocation whose addresses another one has now was freed. The driver may refuse to map both. */
static struct mapping *find_mapping(struct gpu *gpu, int owner, const struct ipc_key *key)
{
    for (struct link *link = gpu->ipc_mappings.last, *older; link; link = older) {
        struct mapping *mapping = CONTAINER_OF(link, struct mapping, link);
        older = link->previous;
        if (mapping->owner == owner && mapping->key.buffer_id == key->buffer_id)
            return mapping;
        if (mapping->owner == owner && overlap(&mapping->key, key) && gpu_streams_held == 0)
            close_mapping(gpu, mapping);
    }
    return NULL;
}

char *ipc_map(struct gpu *gpu, int owner, const struct ipc_key *key)
{
    struct mapping *mapping = find_mapping(gpu, owner, key);
    if (mapping) {
        list_remove(&gpu->ipc_mappings, &mapping->link);
    } else if ((mapping = malloc(sizeof *mapping))) {
        *mapping = (struct mapping){.owner = owner, .key = *key};
        if (GPU_CALL(gpu, cuIpcOpenMemHandle, &mapping->address, key->handle, CUDA_IPC_LAZY_PEER_ACCESS))
            mapping->address = 0;
    } else {
        return NULL;
    }
    list_append(&gpu->ipc_mappings, &mapping->link);
    return (char *)(uintptr_t)mapping->address;
}

void ipc_trim(struct gpu *gpu)
{
    uint64_t room = IPC_CACHE_BYTES;
    int count = 0;
    for (struct link *link = gpu->ipc_mappings.last, *older; link && gpu_streams_held == 0; link = older) {
        struct mapping *mapping = CONTAINER_OF(link, struct mapping, link);
        uint64_t size = mapping->address ? mapping->key.size : 0;
        older = link->previous;
        if (size <= room && ++count <= MOST_MAPPINGS)
            room -= size;
        else
            close_mapping(gpu, mapping);
    }
}
