/* What the core needs to know about the ABI that it is compiled for, beyond the constants of mpi.h.
 *
 * The core is compiled once for each ABI, so it uses that ABI's constants, statuses and handle arrays as they
 * are. For the same reason no MPI_ constant may cross the wire, where ranks of different ABIs meet: send the
 * index of a predefined object, or an enumeration of the protocol's own. Nor may the core switch on a handle,
 * since Open MPI's are addresses.
 *
 * api/handles.h includes the ABI's own header, which defines what is declared here.
 */
#pragma once

#include <string.h>

#include "api/mpi_types.h"
#include "base/slab.h"

struct predefined {
    uintptr_t handle;
    const char *name;
    int integer;
};

/* By kind and index. */
extern INTERNAL const struct predefined *const abi_predefined[OBJECT_KINDS];

static inline uint32_t abi_predefined_count(enum object_kind kind)
{
    const uint32_t counts[] = OBJECT_PREDEFINED_COUNTS;
    return counts[kind];
}

/* The handles of the objects that a program makes are this plus their index. */
static inline uintptr_t abi_first_handle(enum object_kind kind);

/* A handle that is not of this kind gives an index that no live object has. */
static inline uint64_t abi_index(enum object_kind kind, uintptr_t handle);

static inline uintptr_t abi_handle(enum object_kind kind, uint32_t index)
{
    return index < abi_predefined_count(kind) ? abi_predefined[kind][index].handle
                                              : abi_first_handle(kind) + index;
}

/* Handles as Fortran and MPI_Comm_toint have them. */
static inline int abi_to_int(enum object_kind kind, uintptr_t handle);
static inline uintptr_t abi_from_int(enum object_kind kind, int integer);

#define ABI_TO_INT(kind, handle) abi_to_int(kind, (uintptr_t)(handle))
#define ABI_FROM_INT(type, kind, integer) ((type)abi_from_int(kind, integer))

static inline MPI_Status *abi_status_or_null(MPI_Status *status)
{
    return status == MPI_STATUS_IGNORE ? NULL : status;
}

static inline int64_t abi_status_bytes(const MPI_Status *status);
static inline void abi_status_set_bytes(MPI_Status *status, int64_t bytes);
static inline bool abi_status_is_cancelled(const MPI_Status *status);
static inline void abi_status_set_cancelled(MPI_Status *status, bool is_cancelled);
