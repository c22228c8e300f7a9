/* Arrays of ints with several layouts, and the driver's counts and failures, for the tests of windows, files
 * and packing. */
#pragma once

#include <pthread.h>

#include "device.h"

enum layout { CONTIGUOUS, STRIDED, SCATTERED, UNEVEN, LAYOUTS };

/* No layout of `count` ints spans more than so many times that. */
enum { SPREAD = 3 };

/* Where the layout has its int of that number. */
static inline int place_of(enum layout layout, int number)
{
    if (layout == STRIDED)
        return 2 * number + 1;
    if (layout == SCATTERED)
        return SPREAD * number + (int)((unsigned)number * 2654435761U >> 16) % 2;
    return layout == UNEVEN ? number + number / 3 + number / 7 : number;
}

static inline MPI_Datatype type_of(enum layout layout, int count)
{
    MPI_Datatype datatype;
    int *places = test_allocate(count * sizeof(int));
    for (int number = 0; number < count; number++)
        places[number] = place_of(layout, number);
    MPI_Type_create_indexed_block(count, 1, places, MPI_INT, &datatype);
    MPI_Type_commit(&datatype);
    free(places);
    return datatype;
}

static inline int value_of(int seed, int place)
{
    return seed * 1000003 + place;
}

/* On the host. */
static inline int *values_of(int seed, int count)
{
    int *values = test_allocate(count * sizeof(int));
    for (int place = 0; place < count; place++)
        values[place] = value_of(seed, place);
    return values;
}

static inline int *device_values_of(enum allocator allocator, int seed, int count)
{
    int *values = values_of(seed, count);
    int *memory = device_duplicate(allocator, values, count * sizeof(int));
    free(values);
    return memory;
}

#define CHECK_AT_MOST(actual, limit) check_at_most((actual), (limit), #actual, __FILE__, __LINE__)

static inline void check_at_most(int64_t actual, int64_t limit, const char *text, const char *file, int line)
{
    check_equal(actual > limit ? actual : limit, limit, text, file, line);
}

/* Sending a datatype's layout to the GPU is one of them. Zero on a real GPU, which does not count. */
static inline int64_t copies_and_kernels(void)
{
    return has_stand_in() ? stand_in_calls("cuMemcpyAsync") + stand_in_calls("cuLaunchKernel") : 0;
}

/* The most of those that a rank needs to send a contiguous message of that length and to receive one, with
 * two to spare. UCX has the shortest segments. */
static inline int64_t cost_of_exchange(int64_t bytes)
{
    const char *transports = getenv("DUNLIN_TRANSPORTS");
    int64_t segment = transports && strstr(transports, "ucx") ? 64 << 10 : 1 << 20;
    return (bytes >> 20) + 1 + bytes / segment + 1 + 2;
}

/* From the nth from now on, or for 0 no longer. Only on the stand-in. */
static inline void fail_copies_and_kernels(int nth)
{
    stand_in_fail("cuMemcpyAsync", nth, true, CUDA_ERROR_UNKNOWN);
    stand_in_fail("cuLaunchKernel", nth, true, CUDA_ERROR_UNKNOWN);
}

static inline bool names_the_failure(int code)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    return class_of(code) == MPI_ERR_OTHER && strstr(text, "CUDA_ERROR_UNKNOWN");
}

/* Leaves a copy unfinished on the legacy default stream until something waits for that stream, or for 20 ms
 * on a driver that does not count. `from` must not be pageable. */
struct late_copy {
    pthread_t thread;
    atomic_uint *gate;
    int64_t queries;
};

static inline void *release_late_copy(void *argument)
{
    struct late_copy *copy = argument;
    if (!has_stand_in())
        usleep(20000);
    while (has_stand_in() && stand_in_calls("cuStreamQuery") == copy->queries)
        usleep(100);
    stream_release(copy->gate);
    return NULL;
}

static inline void late_copy_begin(struct late_copy *copy, void *to, const void *from, size_t bytes)
{
    copy->gate = stream_hold(CUDA_LEGACY_STREAM);
    copy->queries = has_stand_in() ? stand_in_calls("cuStreamQuery") : 0;
    CHECK_CUDA(cuMemcpyAsync(address_on_device(to), address_on_device(from), bytes, CUDA_LEGACY_STREAM));
    CHECK_EQUAL(pthread_create(&copy->thread, NULL, release_late_copy, copy), 0);
}

/* The call since late_copy_begin must have waited for the copy. */
static inline void late_copy_end(struct late_copy *copy)
{
    CHECK(*copy->gate);
    CHECK_CUDA(cuStreamQuery(CUDA_LEGACY_STREAM));
    CHECK_EQUAL(pthread_join(copy->thread, NULL), 0);
}
