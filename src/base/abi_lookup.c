#include "base/abi_lookup.h"

#include "api/handles.h"

_Atomic uint8_t abi_index_cache[OBJECT_KINDS][UINT8_MAX + 1];

uint32_t abi_search(enum object_kind kind, uintptr_t handle, uint8_t key)
{
    for (uint32_t index = 1; index < abi_predefined_count(kind); index++) {
        if (abi_predefined[kind][index].handle == handle) {
            atomic_store_explicit(&abi_index_cache[kind][key], index, memory_order_relaxed);
            return index;
        }
    }
    return 0;
}
