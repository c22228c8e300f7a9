/* The standard ABI. A predefined handle is a small number, and any other is its object's kind and index. */
#pragma once

#include "base/abi.h"

/* The Forum reserves the handles below 4096, and Dunlin's extensions follow. */
enum { ABI_PREDEFINED_LIMIT = 4096 + 16 };

extern INTERNAL const uint8_t abi_predefined_index[OBJECT_KINDS][ABI_PREDEFINED_LIMIT];

static inline uintptr_t abi_first_handle(enum object_kind kind)
{
    return (uintptr_t)(kind + 1) << OBJECT_INDEX_BITS;
}

static inline uint64_t abi_index(enum object_kind kind, uintptr_t handle)
{
    bool is_usually_predefined = kind == OBJECT_COMM || kind == OBJECT_DATATYPE || kind == OBJECT_OP;
    return __builtin_expect(handle < ABI_PREDEFINED_LIMIT, is_usually_predefined)
               ? abi_predefined_index[kind][handle]
               : handle - abi_first_handle(kind);
}

static inline int abi_to_int(enum object_kind kind, uintptr_t handle)
{
    (void)kind;
    return (int)handle;
}

static inline uintptr_t abi_from_int(enum object_kind kind, int integer)
{
    (void)kind;
    return (unsigned)integer;
}

static inline int64_t abi_status_bytes(const MPI_Status *status)
{
    int64_t bytes;
    memcpy(&bytes, status->MPI_internal, sizeof bytes);
    return bytes;
}

static inline void abi_status_set_bytes(MPI_Status *status, int64_t bytes)
{
    memcpy(status->MPI_internal, &bytes, sizeof bytes);
}

static inline bool abi_status_is_cancelled(const MPI_Status *status)
{
    return status->MPI_internal[2];
}

static inline void abi_status_set_cancelled(MPI_Status *status, bool is_cancelled)
{
    status->MPI_internal[2] = is_cancelled;
}
