/* NVIDIA's driver, once the program has loaded it. Dunlin never starts CUDA itself. */
#pragma once

#include "memory/cuda_abi.h"
#include "os/loaded_library.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration. */
#define CUDA_MEMBER(name, suffix, parameters) cuda_result(*name) parameters;

struct cuda_driver {
    CUDA_FUNCTIONS(CUDA_MEMBER)
    const char *missing; /* a function that the driver is too old to have, or NULL */
};

extern INTERNAL struct cuda_driver cuda;
extern INTERNAL struct library_watch cuda_watch;

/* If not, all memory is the host's. This is all that a process without the driver pays. */
static inline bool cuda_may_be_loaded(void)
{
    return library_may_be_loaded(&cuda_watch);
}

/* If so, `cuda` is filled. */
bool cuda_is_loaded(void);

enum { UNKNOWN_DEVICE = -1 };

/* MPI_SUCCESS, or an error that gives the driver's reason. */
int cuda_check(const char *function, cuda_result result, int device);
