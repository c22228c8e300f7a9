/* A pool of staging buffers for each GPU: pinned ones, which its kernels can reach too, and ones on the
 * device. Allocating either takes far longer than a message does. */
#pragma once

#include "memory/gpu.h"

/* Long copies between host and device go in parts of this length, so that several are under way at once. */
enum { GPU_STAGING_BYTES = MIB };

enum gpu_buffer_place { BUFFER_PINNED, BUFFER_ON_DEVICE, BUFFER_PLACES };

struct gpu_buffer {
    struct link link; /* its user's, while it is taken */
    struct gpu *gpu;
    enum gpu_buffer_place place;
    char *address;
    int64_t capacity;
    cuda_event event;
    bool is_busy;
};

/* The bytes that are taken, on all GPUs. */
extern INTERNAL int64_t gpu_buffer_bytes_taken[BUFFER_PLACES];

/* How many of the program's streams may be waiting for Dunlin. Freeing memory waits for all streams, so none
 * is freed meanwhile. */
extern INTERNAL int gpu_streams_held;

/* Buffers come in few sizes. */
int64_t gpu_buffer_capacity_for(int64_t bytes);

/* For work on one of the program's streams, it waits for no busy buffer, and gives up the library's lock to
 * allocate. NULL stands for Dunlin's own stream. */
int gpu_buffer_take_for(cuda_stream stream, struct gpu *gpu, enum gpu_buffer_place place, int64_t bytes,
                        struct gpu_buffer **buffer);

static inline int gpu_buffer_take(struct gpu *gpu, enum gpu_buffer_place place, int64_t bytes,
                                  struct gpu_buffer **buffer)
{
    return gpu_buffer_take_for(NULL, gpu, place, bytes, buffer);
}

/* The work that is on Dunlin's stream by now uses the buffer. */
int gpu_buffer_mark_busy(struct gpu_buffer *buffer);

/* Waits for that work. */
int gpu_buffer_await(struct gpu_buffer *buffer);

/* It may still be busy. Accepts NULL. */
void gpu_buffer_give_back(struct gpu_buffer *buffer);

/* Frees what the pool had to keep while streams were held. */
bool gpu_buffers_need_trimming(const struct gpu *gpu);
void gpu_buffers_trim(struct gpu *gpu);
