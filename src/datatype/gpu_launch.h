/* Launches the kernels of gpu_kernels.h. */
#pragma once

#include "memory/gpu.h"

/* Has the driver compile them, unless it has. That may wait for all of the GPU's streams. */
int gpu_load_kernels(struct gpu *gpu);

/* Puts a kernel that has `items` things to do on a stream; NULL stands for Dunlin's own. For any other it
 * gives up the library's lock. */
int gpu_launch(struct gpu *gpu, cuda_stream stream, const char *kernel, void *argument, int64_t items);
