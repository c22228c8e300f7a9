/* Open MPI's ABI. A predefined handle is the address of an exported object, which may lie in the program, and
 * has a small number of its own in Fortran. Any other handle is an address that no object can have. */
#pragma once

#include "base/abi_lookup.h"

static inline int abi_first_integer(enum object_kind kind)
{
    return (int)(kind + 1) << OBJECT_INDEX_BITS;
}

static inline uintptr_t abi_first_handle(enum object_kind kind)
{
    return (uintptr_t)0xd0 << 48 | (uintptr_t)abi_first_integer(kind);
}

/* The objects are at least 256 bytes long. */
static inline uint64_t abi_index(enum object_kind kind, uintptr_t handle)
{
    return abi_look_up(kind, handle, (uint8_t)(handle >> 8));
}

static inline int abi_to_int(enum object_kind kind, uintptr_t handle)
{
    uint64_t index = abi_index(kind, handle);
    if (index >= abi_predefined_count(kind))
        return (int)handle;
    return abi_predefined[kind][index].handle == handle ? abi_predefined[kind][index].integer : -1;
}

static inline uintptr_t abi_from_int(enum object_kind kind, int integer)
{
    if (integer >= abi_first_integer(kind))
        return abi_first_handle(kind) + (integer - abi_first_integer(kind));
    for (uint32_t index = 0; index < abi_predefined_count(kind); index++)
        if (abi_predefined[kind][index].integer == integer)
            return abi_predefined[kind][index].handle;
    return 0;
}

static inline int64_t abi_status_bytes(const MPI_Status *status)
{
    int64_t bytes;
    memcpy(&bytes, status->bytes, sizeof bytes);
    return bytes;
}

static inline void abi_status_set_bytes(MPI_Status *status, int64_t bytes)
{
    memcpy(status->bytes, &bytes, sizeof bytes);
}

static inline bool abi_status_is_cancelled(const MPI_Status *status)
{
    return status->is_cancelled;
}

static inline void abi_status_set_cancelled(MPI_Status *status, bool is_cancelled)
{
    status->is_cancelled = is_cancelled;
}
