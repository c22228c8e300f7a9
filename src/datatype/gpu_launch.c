#include "datatype/gpu_launch.h"

#include "datatype/gpu_kernels.h"
#include "os/large_stack.h"

enum { BLOCK_THREADS = 256, MOST_BLOCKS = 4096 };

/* The driver wants the text with a terminator. */
__asm__(".pushsection .rodata\n"
        "gpu_kernels_ptx: .incbin \"" GPU_KERNELS_PTX "\"\n"
        ".byte 0\n"
        ".popsection");
extern INTERNAL const char gpu_kernels_ptx[];

/* Asking for the functions makes a driver that loads lazily load them now. */
static int load(void *argument)
{
    struct gpu *gpu = argument;
    cuda_function function;
    int error = GPU_CALL(gpu, cuModuleLoadData, &gpu->kernels, gpu_kernels_ptx);
    if (error) {
        gpu->kernels = NULL;
        return error;
    }
    error = GPU_CALL(gpu, cuModuleGetFunction, &function, gpu->kernels, GPU_PACK_KERNEL);
    return error ? error : GPU_CALL(gpu, cuModuleGetFunction, &function, gpu->kernels, GPU_REDUCE_KERNEL);
}

int gpu_load_kernels(struct gpu *gpu)
{
    return gpu->kernels ? MPI_SUCCESS : large_stack_call(load, gpu);
}

int gpu_launch(struct gpu *gpu, cuda_stream stream, const char *kernel, void *argument, int64_t items)
{
    cuda_function function;
    unsigned blocks = (unsigned)minimum(round_up(items, BLOCK_THREADS) / BLOCK_THREADS, MOST_BLOCKS);
    int error = gpu_load_kernels(gpu);
    if (!error)
        error = GPU_CALL(gpu, cuModuleGetFunction, &function, gpu->kernels, kernel);
    if (error)
        return error;
    return GPU_CALL_FOR(stream, gpu, cuLaunchKernel, function, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0,
                        stream ? stream : gpu->stream, &argument, NULL);
}
