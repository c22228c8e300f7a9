/* Assertions and seeded random numbers for the test programs. */
#pragma once

#include <inttypes.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LENGTH_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define CHECK(condition) check_equal(!!(condition), true, #condition, __FILE__, __LINE__)
#define CHECK_EQUAL(actual, expected)                                                                        \
    check_equal((int64_t)(actual), (int64_t)(expected), #actual, __FILE__, __LINE__)

/* The call returns an error of this class. Its error handler must be MPI_ERRORS_RETURN. */
#define CHECK_ERROR(call, expected) check_equal(class_of(call), (expected), #call, __FILE__, __LINE__)

static int world_rank = -1;
static int world_size;

static inline void check_equal(int64_t actual, int64_t expected, const char *text, const char *file, int line)
{
    if (actual == expected)
        return;
    fprintf(stderr, "%s:%d: rank %d: %s is %" PRId64 ", not %" PRId64 "\n", file, line, world_rank, text,
            actual, expected);
    fflush(NULL);
    _exit(1);
}

static inline int class_of(int code)
{
    int error_class = -1;
    MPI_Error_class(code, &error_class);
    return error_class;
}

static inline int rank_in(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm)
{
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

static inline void test_start_threads(int level)
{
    int provided;
    MPI_Init_thread(NULL, NULL, level, &provided);
    CHECK(provided >= level);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
}

static inline void test_start(void)
{
    test_start_threads(MPI_THREAD_SINGLE);
}

static inline bool test_names_fabric(void)
{
    const char *transports = getenv("DUNLIN_TRANSPORTS");
    return transports && (strstr(transports, "ucx") || strstr(transports, "ofi"));
}

static inline void test_return_errors(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

/* The runner looks for this line, so a program that ends early or in a world of the wrong size fails. */
static inline int test_end(void)
{
    CHECK_EQUAL(MPI_Finalize(), MPI_SUCCESS);
    printf("passed on rank %d of %d\n", world_rank, world_size);
    return 0;
}

static inline void *test_allocate(size_t bytes)
{
    void *memory = calloc(bytes + 1, 1);
    CHECK(memory);
    return memory;
}

/* The same on every rank. The runner sets TEST_SEED and prints it. */
static inline uint64_t test_seed(void)
{
    const char *text = getenv("TEST_SEED");
    return text ? strtoull(text, NULL, 10) : 1;
}

/* SplitMix64. */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

static inline int random_below(uint64_t *state, int limit)
{
    return (int)(random_next(state) % (uint64_t)limit);
}
