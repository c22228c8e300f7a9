#include "memory/gpu.h"

#include <stdlib.h>

enum { UNKNOWN_DEVICE = -1 };

static struct list gpus;

/* Stands for a context that cannot be used, so that the operation fails instead of touching its memory. */
static struct gpu unusable = {.kind = {&unusable}, .mixed_kind = {&unusable, true}, .device = UNKNOWN_DEVICE};

static struct gpu *gpu_of_context(cuda_context context, int device)
{
    unsigned long long id;
    if (!context || cuda.cuCtxGetId(context, &id) != CUDA_OK)
        return &unusable;
    for (struct link *link = gpus.first; link; link = link->next)
        if (CONTAINER_OF(link, struct gpu, link)->context_id == id)
            return CONTAINER_OF(link, struct gpu, link);
    struct gpu *gpu = malloc(sizeof *gpu);
    if (!gpu)
        return &unusable;
    *gpu = (struct gpu){
        .kind = {gpu}, .mixed_kind = {gpu, true}, .context = context, .context_id = id, .device = device};
    list_append(&gpus, &gpu->link);
    return gpu;
}

struct gpu *gpu_current(void)
{
    cuda_context context = NULL;
    int device;
    if (!cuda_is_loaded() || cuda.missing || cuda.cuCtxGetCurrent(&context) != CUDA_OK || !context ||
        cuda.cuCtxGetDevice(&device) != CUDA_OK)
        return NULL;
    return gpu_of_context(context, device);
}

/* For memory that belongs to no context, as that of cudaMallocAsync and cuMemCreate. Dunlin keeps a reference
 * to the primary context only if the program has none. */
static struct gpu *gpu_of_device(int ordinal)
{
    int device;
    unsigned flags;
    int is_active;
    cuda_context context;
    struct gpu *current = gpu_current();
    if (cuda.cuDeviceGet(&device, ordinal) != CUDA_OK)
        return &unusable;
    if (current && current->device == device)
        return current;
    if (cuda.cuDevicePrimaryCtxGetState(device, &flags, &is_active) != CUDA_OK ||
        cuda.cuDevicePrimaryCtxRetain(&context, device) != CUDA_OK)
        return &unusable;
    if (is_active)
        cuda.cuDevicePrimaryCtxRelease(device);
    return gpu_of_context(context, device);
}

/* The driver fails until the program has started CUDA, and after it has ended; all memory is the host's then.
 * It writes each flag as a bool or as an int, depending on its release. */
struct memory_info memory_query(const void *address)
{
    struct memory_info memory = {MEMORY_HOST};
    cuda_context context = NULL;
    unsigned type = 0;
    unsigned is_managed = 0;
    unsigned has_ipc = 0;
    int device = 0;
    unsigned attributes[] = {CUDA_POINTER_MEMORY_TYPE, CUDA_POINTER_IS_MANAGED,  CUDA_POINTER_CONTEXT,
                             CUDA_POINTER_DEVICE,      CUDA_POINTER_RANGE_START, CUDA_POINTER_RANGE_SIZE,
                             CUDA_POINTER_BUFFER_ID,   CUDA_POINTER_HAS_IPC};
    void *values[] = {&type,         &is_managed,  (void *)&context,  &device,
                      &memory.start, &memory.size, &memory.buffer_id, &has_ipc};
    if (!cuda_is_loaded() ||
        cuda.cuPointerGetAttributes(LENGTH_OF(attributes), attributes, values, (uintptr_t)address) !=
            CUDA_OK ||
        type == 0)
        return (struct memory_info){MEMORY_HOST};
    memory.type = is_managed ? MEMORY_MANAGED : type == CUDA_MEMORY_HOST ? MEMORY_PINNED : MEMORY_DEVICE;
    /* Pinned memory of no context names no device that the program is sure to use. */
    if (memory.type == MEMORY_PINNED && !context)
        return (struct memory_info){MEMORY_HOST};
    memory.has_ipc = has_ipc && memory.type == MEMORY_DEVICE;
    memory.gpu = cuda.missing ? &unusable : context ? gpu_of_context(context, device) : gpu_of_device(device);
    if (memory.type == MEMORY_PINNED && memory.gpu == &unusable)
        return (struct memory_info){MEMORY_HOST};
    return memory;
}

static bool is_usable(const struct gpu *gpu)
{
    unsigned long long id;
    if (cuda.missing)
        error_record(MPI_ERR_OTHER, "GPU buffers need the driver of CUDA 12.0 or later; this one lacks %s",
                     cuda.missing);
    else if (gpu == &unusable)
        error_record(MPI_ERR_OTHER,
                     "the CUDA context of a buffer has failed, or memory ran out for its state");
    else if (cuda.cuCtxGetId(gpu->context, &id) != CUDA_OK || id != gpu->context_id)
        error_record(MPI_ERR_OTHER, "a buffer's CUDA context on GPU %d has been destroyed", gpu->device);
    else
        return true;
    return false;
}

int gpu_of_stream(cuda_stream stream, struct gpu **gpu)
{
    cuda_context context;
    int device = UNKNOWN_DEVICE;
    if (!cuda_is_loaded())
        return fail(MPI_ERR_OTHER, "the program has not loaded %s, so it has no CUDA stream", CUDA_LIBRARY);
    if (cuda.missing && !is_usable(&unusable))
        return MPI_ERR_OTHER;
    cuda_result result = cuda.cuStreamGetCtx(stream, &context);
    if (result == CUDA_OK)
        result = cuda.cuCtxPushCurrent(context);
    if (result == CUDA_OK) {
        result = cuda.cuCtxGetDevice(&device);
        cuda.cuCtxPopCurrent(&(cuda_context){NULL});
    }
    if (result != CUDA_OK) {
        const char *name = NULL;
        cuda.cuGetErrorName(result, &name);
        return fail(MPI_ERR_OTHER,
                    "the CUDA stream has no context (%s); for a default stream, call cudaSetDevice first",
                    name ? name : "unknown error");
    }
    *gpu = gpu_of_context(context, device);
    return is_usable(*gpu) ? MPI_SUCCESS : MPI_ERR_OTHER;
}

/* gpu_enter has only one class to fail with. */
static bool succeeded(int error)
{
    char text[MPI_MAX_ERROR_STRING];
    if (error && error != MPI_ERR_OTHER)
        error_record(MPI_ERR_OTHER, "%s", error_reason(error, text));
    return !error;
}

bool gpu_enter(struct gpu *gpu)
{
    if (!is_usable(gpu) ||
        !succeeded(cuda_check("cuCtxPushCurrent", cuda.cuCtxPushCurrent(gpu->context), gpu->device)))
        return false;
    cuda_result result = gpu->stream ? CUDA_OK : cuda.cuStreamCreate(&gpu->stream, CUDA_STREAM_NON_BLOCKING);
    return result == CUDA_OK || succeeded(gpu_leave(gpu, "cuStreamCreate", result));
}

int gpu_leave(const struct gpu *gpu, const char *function, cuda_result result)
{
    cuda_result popped = cuda.cuCtxPopCurrent(&(cuda_context){NULL});
    return result != CUDA_OK ? cuda_check(function, result, gpu->device)
                             : cuda_check("cuCtxPopCurrent", popped, gpu->device);
}

int gpu_finish(struct gpu *gpu, int error)
{
    if (!error)
        return GPU_CALL(gpu, cuStreamSynchronize, gpu->stream);
    /* This must not replace the explanation of the error. */
    if (gpu->stream && cuda.cuCtxPushCurrent(gpu->context) == CUDA_OK) {
        cuda.cuStreamSynchronize(gpu->stream);
        cuda.cuCtxPopCurrent(&(cuda_context){NULL});
    }
    return error;
}

int gpu_await_default_stream(struct gpu *gpu)
{
    if (!gpu)
        return MPI_SUCCESS;
    if (!gpu_enter(gpu))
        return MPI_ERR_OTHER;
    cuda_result result = cuda.cuStreamQuery(CUDA_LEGACY_STREAM);
    if (result == CUDA_NOT_READY) {
        struct caller outer = callback_begin();
        result = cuda.cuStreamSynchronize(CUDA_LEGACY_STREAM);
        callback_end(outer);
    }
    return gpu_leave(gpu, "the program's work on the default stream", result);
}
