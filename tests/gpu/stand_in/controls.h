/* What the stand-in for libcuda.so.1 offers to tests beyond the driver's interface.
 *
 *   STAND_IN_DEVICES=N             has N devices, from 0 to 8, instead of 2
 *   STAND_IN_MEMORY=BYTES          gives each of them that much memory, instead of 16 GiB
 *   STAND_IN_PEERS=0               lets no device map another's memory
 *   STAND_IN_VERSION=11080         is a driver of that release; before 12000 it lacks cuCtxGetId
 *   STAND_IN_FAIL=FUNCTION:N:CODE  fails the Nth call, or with N+ all from the Nth on; commas join several
 *   TEST_SEED=N                    decides what the real driver leaves open, such as when a query succeeds
 *
 * Functions are named without the suffix of their symbol: cuMemAlloc.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* An address with this bit is memory of device 0 that has the contents of the host's memory at the address
 * without it. It has no context and no IPC handle, like memory from a pool. */
#define STAND_IN_ALIAS_BIT (UINT64_C(1) << 54)

enum { STAND_IN_MOST_DEVICES = 8 };

enum stand_in_counter {
    STAND_IN_DEVICE_BYTES, /* allocated now on all devices, managed memory included */
    STAND_IN_PINNED_BYTES, /* allocated now */
    STAND_IN_IPC_MAPPINGS, /* open now */
    STAND_IN_STREAMS,      /* created and not yet destroyed */
    STAND_IN_EVENTS,       /* likewise */
    STAND_IN_COPIED_BYTES, /* by all copies so far */
    STAND_IN_HOST_BYTES,   /* by those with an end in host memory */
    STAND_IN_IPC_BYTES,    /* that copies and kernels have touched through IPC mappings so far */
    STAND_IN_CONTEXTS,     /* made so far on device 0; add a device's number for the others */
    STAND_IN_COUNTERS = STAND_IN_CONTEXTS + STAND_IN_MOST_DEVICES
};

/* stand_in_calls counts the calls of a function, or of all for NULL.
 * stand_in_fail makes the nth call from now return `code`, and with `stays` all later ones. An nth of 0 ends
 * that. stand_in_limit_memory sets how much each device has, or the default for a negative number.
 * stand_in_share_queue puts the later work of all streams of a context in one hardware queue.
 * stand_in_bus_address says where a network card finds device memory, or NULL for any other. */
#define STAND_IN_FUNCTIONS(X)                                                                                \
    X(int64_t, stand_in_calls, (const char *function))                                                       \
    X(int64_t, stand_in_count, (enum stand_in_counter counter))                                              \
    X(void, stand_in_fail, (const char *function, int64_t nth, bool stays, unsigned code))                   \
    X(void, stand_in_limit_memory, (int64_t bytes))                                                          \
    X(void, stand_in_share_queue, (bool is_shared))                                                          \
    X(void *, stand_in_bus_address, (const void *address))
