#include "runtime/inquiry.h"

#include <stdio.h>
#include <time.h>

#include "base/error.h"
#include "boot/boot.h"
#include "memory/cuda_probe.h"
#include "os/clock.h"

int inquire_version(int *version, int *subversion)
{
    *version = MPI_VERSION;
    *subversion = MPI_SUBVERSION;
    return MPI_SUCCESS;
}

/* Test runners look for one of the two other names to decide how to call mpiexec. */
int inquire_library_version(char *version, int *length)
{
    *length =
        snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING,
                 "Dunlin " DUNLIN_VERSION ", an MPI %d.%d whose mpiexec takes MPICH's and Open MPI's options",
                 MPI_VERSION, MPI_SUBVERSION);
    return MPI_SUCCESS;
}

int inquire_processor_name(char *name, int *length)
{
    *length = snprintf(name, MPI_MAX_PROCESSOR_NAME, "%s", boot.host);
    return MPI_SUCCESS;
}

double inquire_time(void)
{
    return (double)clock_now() / SECOND;
}

double inquire_tick(void)
{
    struct timespec resolution = {0, 1};
    (void)clock_getres(CLOCK_MONOTONIC, &resolution);
    return (double)resolution.tv_sec + (double)resolution.tv_nsec / SECOND;
}

int inquire_gpu(int type)
{
    return type == MPIX_GPU_SUPPORT_CUDA && cuda_is_available();
}

int inquire_gpu_support(int type, int *is_supported)
{
    if (type != MPIX_GPU_SUPPORT_CUDA && type != MPIX_GPU_SUPPORT_ZE && type != MPIX_GPU_SUPPORT_HIP)
        return fail(MPI_ERR_ARG, "gpu_type is %d, but must be MPIX_GPU_SUPPORT_CUDA, _HIP or _ZE", type);
    *is_supported = inquire_gpu(type);
    return MPI_SUCCESS;
}

int ignore_profiling_level(int level)
{
    (void)level;
    return MPI_SUCCESS;
}
