/* Finds the index of a predefined handle whose value is arbitrary, as in MPICH's and Open MPI's ABIs. The
 * handle is never dereferenced, since an invalid one may point anywhere. */
#pragma once

#include "base/abi.h"

/* A cache of predefined handles' indices, by kind and by a byte of the handle. */
extern INTERNAL _Atomic uint8_t abi_index_cache[OBJECT_KINDS][UINT8_MAX + 1];

/* Searches the predefined handles and updates the cache. Gives the null handle's index if there is no
 * match. */
uint32_t abi_search(enum object_kind kind, uintptr_t handle, uint8_t key);

static inline uint64_t abi_look_up(enum object_kind kind, uintptr_t handle, uint8_t key)
{
    uintptr_t index = handle - abi_first_handle(kind);
    if (index <= OBJECT_INDEX_MASK)
        return index;
    uint32_t cached = atomic_load_explicit(&abi_index_cache[kind][key], memory_order_relaxed);
    return likely(abi_predefined[kind][cached].handle == handle) ? cached : abi_search(kind, handle, key);
}
