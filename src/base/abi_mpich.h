/* MPICH's ABI, which is also Intel MPI's. A handle is an int, the same in C and in Fortran; a file's is that
 * int in a pointer. Those that a program makes have both top bits set, which no predefined one has. */
#pragma once

#include "base/abi_lookup.h"

static inline uintptr_t abi_first_handle(enum object_kind kind)
{
    return (uintptr_t)(int)(UINT32_C(3) << 30 | (uint32_t)kind << OBJECT_INDEX_BITS);
}

static inline uint64_t abi_index(enum object_kind kind, uintptr_t handle)
{
    return abi_look_up(kind, handle, (uint8_t)(handle ^ handle >> 24));
}

static inline int abi_to_int(enum object_kind kind, uintptr_t handle)
{
    (void)kind;
    return (int)handle;
}

static inline uintptr_t abi_from_int(enum object_kind kind, int integer)
{
    (void)kind;
    return (uintptr_t)integer;
}

static inline int64_t abi_status_bytes(const MPI_Status *status)
{
    return (int64_t)((uint32_t)status->count_high_and_cancelled >> 1) << 32 | (uint32_t)status->count_low;
}

static inline bool abi_status_is_cancelled(const MPI_Status *status)
{
    return status->count_high_and_cancelled & 1;
}

static inline void abi_status_set_bytes(MPI_Status *status, int64_t bytes)
{
    status->count_low = (int)bytes;
    status->count_high_and_cancelled = (int)(bytes >> 32 << 1) | abi_status_is_cancelled(status);
}

static inline void abi_status_set_cancelled(MPI_Status *status, bool is_cancelled)
{
    status->count_high_and_cancelled = (status->count_high_and_cancelled & ~1) | is_cancelled;
}
