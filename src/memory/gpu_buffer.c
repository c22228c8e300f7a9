#include "memory/gpu_buffer.h"

#include <stdlib.h>

enum { LEAST_CAPACITY = 4 * KIB, LARGEST_POWER_OF_TWO = 16 * MIB, MOST_BUSY = 3 };

/* Of idle buffers, on each GPU. */
static const int64_t bytes_to_keep[BUFFER_PLACES] = {
    [BUFFER_PINNED] = 64 * MIB, [BUFFER_ON_DEVICE] = 256 * MIB};

int64_t gpu_buffer_bytes_taken[BUFFER_PLACES];
int gpu_streams_held;

int64_t gpu_buffer_capacity_for(int64_t bytes)
{
    if (bytes > LARGEST_POWER_OF_TWO)
        return round_up(bytes, LARGEST_POWER_OF_TWO);
    return INT64_C(1) << (64 - __builtin_clzll(maximum(bytes, LEAST_CAPACITY) - 1));
}

/* It explains no failure, since the memory is then gone with its context, and an earlier error may need its
 * explanation. */
static void destroy(struct gpu_buffer *buffer)
{
    if (gpu_push(buffer->gpu)) {
        if (buffer->is_busy)
            cuda.cuEventSynchronize(buffer->event);
        if (buffer->event)
            cuda.cuEventDestroy(buffer->event);
        if (buffer->place == BUFFER_PINNED)
            cuda.cuMemFreeHost(buffer->address);
        else
            cuda.cuMemFree((uintptr_t)buffer->address);
        gpu_pop();
    }
    free(buffer);
}

/* Keeps the buffers that were used last. True if it freed any. */
static bool trim(struct gpu *gpu, enum gpu_buffer_place place, int64_t room)
{
    bool has_freed = false;
    for (struct link *link = gpu->idle_buffers.last, *older; link && gpu_streams_held == 0; link = older) {
        struct gpu_buffer *buffer = CONTAINER_OF(link, struct gpu_buffer, link);
        older = link->previous;
        if (buffer->place == place && buffer->capacity <= room) {
            room -= buffer->capacity;
        } else if (buffer->place == place) {
            list_remove(&gpu->idle_buffers, link);
            destroy(buffer);
            has_freed = true;
        }
    }
    return has_freed;
}

static int allocate(struct gpu_buffer *buffer, cuda_stream stream)
{
    cuda_address on_device = 0;
    void *pinned = NULL;
    int error = buffer->place == BUFFER_PINNED
                    ? GPU_CALL_FOR(stream, buffer->gpu, cuMemHostAlloc, &pinned, buffer->capacity,
                                   CUDA_HOST_PORTABLE | CUDA_HOST_DEVICE_MAP)
                    : GPU_CALL_FOR(stream, buffer->gpu, cuMemAlloc, &on_device, buffer->capacity);
    buffer->address = pinned ? pinned : (char *)(uintptr_t)on_device;
    return error;
}

static int create(const struct gpu_buffer *model, cuda_stream stream, struct gpu_buffer **result)
{
    struct gpu_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return fail_no_memory("a staging buffer");
    *buffer = *model;
    int error = allocate(buffer, stream);
    if (error == MPI_ERR_NO_MEM && trim(buffer->gpu, buffer->place, 0))
        error = allocate(buffer, stream);
    if (error)
        free(buffer);
    else
        *result = buffer;
    return error;
}

static bool is_still_busy(struct gpu_buffer *buffer)
{
    if (buffer->is_busy && gpu_enter(buffer->gpu)) {
        buffer->is_busy = cuda.cuEventQuery(buffer->event) != CUDA_OK;
        gpu_leave(buffer->gpu, "cuEventQuery", CUDA_OK);
    }
    return buffer->is_busy;
}

/* One that is free; or, if enough are busy to keep the GPU at work, the oldest of those; or NULL. */
static struct gpu_buffer *find_idle(const struct gpu_buffer *model, bool may_be_busy)
{
    int busy = 0;
    for (struct link *link = model->gpu->idle_buffers.last; link; link = link->previous) {
        struct gpu_buffer *buffer = CONTAINER_OF(link, struct gpu_buffer, link);
        if (buffer->place == model->place && buffer->capacity == model->capacity &&
            (!is_still_busy(buffer) || (may_be_busy && ++busy == MOST_BUSY)))
            return buffer;
    }
    return NULL;
}

int gpu_buffer_take_for(cuda_stream stream, struct gpu *gpu, enum gpu_buffer_place place, int64_t bytes,
                        struct gpu_buffer **result)
{
    const struct gpu_buffer model = {.gpu = gpu, .place = place, .capacity = gpu_buffer_capacity_for(bytes)};
    *result = NULL;
    if (!gpu_is_usable(gpu))
        return MPI_ERR_OTHER;
    struct gpu_buffer *idle = find_idle(&model, !stream);
    int error = idle ? gpu_buffer_await(idle) : create(&model, stream, result);
    if (error)
        return error;
    if (idle) {
        list_remove(&gpu->idle_buffers, &idle->link);
        *result = idle;
    }
    gpu_buffer_bytes_taken[place] += model.capacity;
    return MPI_SUCCESS;
}

/* Without an event, waiting now keeps the buffer from being used again too soon. */
int gpu_buffer_mark_busy(struct gpu_buffer *buffer)
{
    struct gpu *gpu = buffer->gpu;
    int error =
        buffer->event ? MPI_SUCCESS : GPU_CALL(gpu, cuEventCreate, &buffer->event, CUDA_EVENT_DISABLE_TIMING);
    if (!error)
        error = GPU_CALL(gpu, cuEventRecord, buffer->event, gpu->stream);
    buffer->is_busy = !error;
    return error ? gpu_finish(gpu, error) : MPI_SUCCESS;
}

int gpu_buffer_await(struct gpu_buffer *buffer)
{
    int error = buffer->is_busy ? GPU_CALL(buffer->gpu, cuEventSynchronize, buffer->event) : MPI_SUCCESS;
    buffer->is_busy = error != MPI_SUCCESS;
    return error;
}

void gpu_buffer_give_back(struct gpu_buffer *buffer)
{
    if (!buffer)
        return;
    gpu_buffer_bytes_taken[buffer->place] -= buffer->capacity;
    list_append(&buffer->gpu->idle_buffers, &buffer->link);
    trim(buffer->gpu, buffer->place, bytes_to_keep[buffer->place]);
}

bool gpu_buffers_need_trimming(const struct gpu *gpu)
{
    int64_t idle[BUFFER_PLACES] = {0};
    for (const struct link *link = gpu->idle_buffers.first; link; link = link->next) {
        const struct gpu_buffer *buffer = CONTAINER_OF(link, struct gpu_buffer, link);
        if ((idle[buffer->place] += buffer->capacity) > bytes_to_keep[buffer->place])
            return true;
    }
    return false;
}

void gpu_buffers_trim(struct gpu *gpu)
{
    for (int place = 0; place < BUFFER_PLACES; place++)
        trim(gpu, place, bytes_to_keep[place]);
}
