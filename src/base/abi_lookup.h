/* Finds predefined handles whose values are scattered, without reading through them: a wrong handle may point
 * anywhere. */
#pragma once

#include "base/abi.h"

/* A guess at the index of a handle, by kind and by a byte that tells the kind's handles apart. */
extern INTERNAL _Atomic uint8_t abi_guesses[OBJECT_KINDS][UINT8_MAX + 1];

/* Mends the guess. Gives the null handle's index if the handle is not predefined. */
uint32_t abi_search(enum object_kind kind, uintptr_t handle, uint8_t key);

static inline uint64_t abi_look_up(enum object_kind kind, uintptr_t handle, uint8_t key)
{
    uintptr_t index = handle - abi_first_handle(kind);
    if (index <= OBJECT_INDEX_MASK)
        return index;
    uint32_t guess = atomic_load_explicit(&abi_guesses[kind][key], memory_order_relaxed);
    return likely(abi_predefined[kind][guess].handle == handle) ? guess : abi_search(kind, handle, key);
}
