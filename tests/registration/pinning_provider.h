/* A provider that holds on to the pages that it registers, as a card does. It splices them into a pipe, which
 * goes on showing those pages whatever the process maps at their addresses later. */
#pragma once

#include <fcntl.h>
#include <sys/uio.h>

#include "check.h"

#undef LENGTH_OF
#include "transport/fabric/endpoint.h"
#include "transport/fabric/registration_cache.h"

/* A pipe holds 16 pages. Longer memory is only counted, and so is a GPU's. */
enum { PIN_LIMIT = 60 * KIB };

static struct {
    int registered; /* at present */
    int64_t bytes;
    int64_t byte_limit; /* it refuses more */
    bool only_counts;
} card = {.byte_limit = INT64_MAX};

/* As the kernel does for a writable registration. False for memory that is read-only. */
static inline bool fault_in_for_writing(const struct fabric_memory *memory, const int pipe_ends[2])
{
    bool is_writable = true;
    for (size_t offset = 0; offset < memory->length && is_writable; offset += getpagesize()) {
        char *byte = (char *)memory->address + offset;
        is_writable = write(pipe_ends[1], byte, 1) == 1 && read(pipe_ends[0], byte, 1) == 1;
    }
    return is_writable;
}

static inline void close_pipe(int *ends)
{
    if (ends)
        CHECK(close(ends[0]) == 0 && close(ends[1]) == 0);
    free(ends);
}

static inline bool pin(struct fabric_memory *memory)
{
    if ((int64_t)memory->length > card.byte_limit - card.bytes)
        return false;
    if (!card.only_counts && memory->gpu == NO_GPU && memory->length <= PIN_LIMIT) {
        int *ends = test_allocate(2 * sizeof *ends);
        CHECK_EQUAL(pipe(ends), 0);
        if (memory->is_writable && !fault_in_for_writing(memory, ends)) {
            close_pipe(ends);
            return false;
        }
        CHECK_EQUAL(vmsplice(ends[1], &(struct iovec){memory->address, memory->length}, 1, 0),
                    memory->length);
        memory->handle = ends;
    }
    card.registered++;
    card.bytes += (int64_t)memory->length;
    return true;
}

static inline void unpin(struct fabric_memory *memory)
{
    close_pipe(memory->handle);
    card.registered--;
    card.bytes -= (int64_t)memory->length;
}

static inline bool do_nothing(void)
{
    return false;
}

static inline int64_t sleep_for_ever(void)
{
    return -1;
}

static inline void use_pinning_provider(void)
{
    static const struct fabric_provider pinning = {
        .register_memory = pin, .deregister = unpin, .progress = do_nothing, .prepare_sleep = sleep_for_ever};
    provider = &pinning;
    fabric_port.is_offloaded = true;
    fabric_port.takes_gpu_memory = true;
}

static inline struct fabric_registration *acquire(const char *buffer, size_t length, bool is_writable)
{
    struct payload payload = payload_of_bytes((char *)buffer, (int64_t)length);
    struct fabric_registration *registration = registration_acquire(&payload, is_writable);
    if (registration) {
        const struct fabric_memory *memory = &registration->memory;
        CHECK(buffer >= (char *)memory->address &&
              buffer + length <= (char *)memory->address + memory->length);
        CHECK(memory->is_writable || !is_writable);
    }
    return registration;
}

/* Whether a peer's get would find what the process sees. */
static inline bool card_sees(const struct fabric_registration *registration, const char *buffer,
                             size_t length)
{
    static char seen[PIN_LIMIT];
    const struct fabric_memory *memory = &registration->memory;
    int *copy = test_allocate(2 * sizeof *copy);
    CHECK_EQUAL(pipe(copy), 0);
    CHECK_EQUAL(tee(*(int *)memory->handle, copy[1], memory->length, 0), memory->length);
    CHECK_EQUAL(read(copy[0], seen, sizeof seen), memory->length);
    close_pipe(copy);
    return memcmp(seen + (buffer - (char *)memory->address), buffer, length) == 0;
}

/* What a send does. Returns whether it had to register. */
static inline bool send_registers(const char *buffer, size_t length)
{
    uint64_t before = fabric_counters.registrations;
    struct fabric_registration *registration = acquire(buffer, length, false);
    CHECK(registration);
    CHECK(!registration->memory.handle || card_sees(registration, buffer, length));
    registration_release(registration);
    return fabric_counters.registrations != before;
}
