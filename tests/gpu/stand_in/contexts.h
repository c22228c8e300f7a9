/* Devices and contexts. */
#pragma once

#include "calls.h"

/* A destroyed context's handle serves again at once, with a new id. */
struct CUctx_st {
    unsigned long long id; /* zero while it is destroyed */
    int device;
    int references;    /* of a primary one */
    cuda_result fault; /* of a kernel or a copy; every later call fails with it */
};

/* Zero before cuInit. */
extern int device_count;

static inline bool is_device(int device)
{
    return device >= 0 && device < device_count;
}

bool devices_are_peers(int device, int other);

/* The calling thread's, or NULL. */
cuda_context current_context(void);

/* Whether a context can be used. Accepts NULL. */
cuda_result context_health(cuda_context context);

/* Tells of a bad access on standard error, and breaks the context. */
void context_fault(cuda_context context, cuda_result fault, const char *who, cuda_address address);
