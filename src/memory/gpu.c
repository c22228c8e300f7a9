#include "memory/gpu.h"

#include <stdlib.h>

#include "os/futex.h"

static struct list gpus;

/* Stands for a context that cannot be used, so that the operation fails instead of touching its memory. */
static struct gpu unusable = {.kind = {&unusable}, .mixed_kind = {&unusable, true}, .device = UNKNOWN_DEVICE};

/* The same for memory that the driver has failed to describe. */
static struct gpu unknown = {.kind = {&unknown}, .mixed_kind = {&unknown, true}, .device = UNKNOWN_DEVICE};
static cuda_result query_failure;

/* The thread's own, between gpu_push and gpu_pop. */
static _Thread_local unsigned capture_mode;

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
 * It may also fail for every address once a kernel has, and the host's buffers must keep working. */
static struct memory_info memory_after_failure(const void *address, cuda_result failure)
{
    if (failure == CUDA_NOT_INITIALIZED || failure == CUDA_DEINITIALIZED || failure == CUDA_STUB_LIBRARY ||
        failure == CUDA_NO_DEVICE || address_is_readable(address))
        return (struct memory_info){MEMORY_HOST};
    query_failure = failure;
    return (struct memory_info){.type = MEMORY_DEVICE, .gpu = &unknown};
}

/* Pinned memory of no context names no device that the program is sure to use. */
static struct gpu *gpu_of_pinned(cuda_context context, int device)
{
    struct gpu *gpu = cuda.missing ? NULL : context ? gpu_of_context(context, device) : gpu_current();
    return gpu == &unusable ? NULL : gpu;
}

/* The driver writes each flag as a bool or as an int, depending on its release. */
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
    if (!cuda_is_loaded())
        return memory;
    cuda_result result =
        cuda.cuPointerGetAttributes(LENGTH_OF(attributes), attributes, values, (uintptr_t)address);
    if (result != CUDA_OK)
        return memory_after_failure(address, result);
    if (type == 0)
        return (struct memory_info){MEMORY_HOST};
    memory.type = is_managed ? MEMORY_MANAGED : type == CUDA_MEMORY_HOST ? MEMORY_PINNED : MEMORY_DEVICE;
    memory.has_ipc = has_ipc && memory.type == MEMORY_DEVICE;
    if (memory.type == MEMORY_PINNED)
        memory.gpu = gpu_of_pinned(context, device);
    else
        memory.gpu = cuda.missing ? &unusable
                     : context    ? gpu_of_context(context, device)
                                  : gpu_of_device(device);
    return memory.gpu ? memory : (struct memory_info){MEMORY_HOST};
}

bool gpu_is_alive(const struct gpu *gpu)
{
    unsigned long long id;
    return gpu->context && cuda.cuCtxGetId(gpu->context, &id) == CUDA_OK && id == gpu->context_id;
}

/* gpu_enter has only one class to fail with. */
static bool succeeded(int error)
{
    char text[MPI_MAX_ERROR_STRING];
    if (error && error != MPI_ERR_OTHER)
        error_record(MPI_ERR_OTHER, "%s", error_reason(error, text));
    return !error;
}

bool gpu_is_usable(const struct gpu *gpu)
{
    if (cuda.missing)
        error_record(MPI_ERR_OTHER, "GPU buffers need the driver of CUDA 12.0 or later; this one lacks %s",
                     cuda.missing);
    else if (gpu == &unknown)
        succeeded(cuda_check("cuPointerGetAttributes", query_failure, gpu->device));
    else if (gpu == &unusable)
        error_record(MPI_ERR_OTHER,
                     "the CUDA context of a buffer has failed, or memory ran out for its state");
    else if (!gpu_is_alive(gpu))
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
    if (cuda.missing && !gpu_is_usable(&unusable))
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
    return gpu_is_usable(*gpu) ? MPI_SUCCESS : MPI_ERR_OTHER;
}

/* Unless the mode is relaxed, allocating or waiting breaks a capture of a graph in any thread. Dunlin's work
 * is never part of one. */
static cuda_result push_context(const struct gpu *gpu)
{
    cuda_result result = cuda.cuCtxPushCurrent(gpu->context);
    capture_mode = CUDA_CAPTURE_RELAXED;
    if (result == CUDA_OK && cuda.cuThreadExchangeStreamCaptureMode(&capture_mode) != CUDA_OK)
        capture_mode = CUDA_CAPTURE_RELAXED;
    return result;
}

bool gpu_push(const struct gpu *gpu)
{
    return gpu_is_alive(gpu) && push_context(gpu) == CUDA_OK;
}

cuda_result gpu_pop(void)
{
    if (capture_mode != CUDA_CAPTURE_RELAXED)
        cuda.cuThreadExchangeStreamCaptureMode(&capture_mode);
    return cuda.cuCtxPopCurrent(&(cuda_context){NULL});
}

bool gpu_enter(struct gpu *gpu)
{
    if (!gpu_is_usable(gpu) || !succeeded(cuda_check("cuCtxPushCurrent", push_context(gpu), gpu->device)))
        return false;
    cuda_result result = gpu->stream ? CUDA_OK : cuda.cuStreamCreate(&gpu->stream, CUDA_STREAM_NON_BLOCKING);
    return result == CUDA_OK || succeeded(gpu_leave(gpu, "cuStreamCreate", result));
}

int gpu_leave(const struct gpu *gpu, const char *function, cuda_result result)
{
    cuda_result popped = gpu_pop();
    return result != CUDA_OK ? cuda_check(function, result, gpu->device)
                             : cuda_check("cuCtxPopCurrent", popped, gpu->device);
}

int gpu_finish(struct gpu *gpu, int error)
{
    if (!error)
        return GPU_CALL(gpu, cuStreamSynchronize, gpu->stream);
    /* This must not replace the explanation of the error. */
    if (gpu->stream && gpu_push(gpu)) {
        cuda.cuStreamSynchronize(gpu->stream);
        gpu_pop();
    }
    return error;
}

/* While a blocking stream is being captured, any other use of the legacy stream breaks the capture. */
static int await_default_stream(struct gpu *gpu)
{
    if (!gpu_enter(gpu))
        return MPI_ERR_OTHER;
    if (cuda.cuStreamIsCapturing(CUDA_LEGACY_STREAM, &(unsigned){0}) == CUDA_CAPTURE_IMPLICIT) {
        gpu_pop();
        return fail(
            MPI_ERR_OTHER,
            "the default stream of GPU %d cannot be waited for while a blocking stream is being captured; "
            "capture the graph on a stream made with cudaStreamNonBlocking",
            gpu->device);
    }
    cuda_result result = cuda.cuStreamQuery(CUDA_LEGACY_STREAM);
    if (result == CUDA_NOT_READY) {
        struct caller outer = callback_begin();
        result = cuda.cuStreamSynchronize(CUDA_LEGACY_STREAM);
        callback_end(outer);
    }
    return gpu_leave(gpu, "the program's work on the default stream", result);
}

int gpu_await_default_stream(struct gpu *gpu)
{
    int error = gpu ? await_default_stream(gpu) : MPI_SUCCESS;
    struct gpu *current = gpu && !error ? gpu_current() : NULL;
    return current && current != gpu && current != &unusable ? await_default_stream(current) : error;
}

/* The list only grows while the lock is given up. */
int gpu_await_all_default_streams(struct gpu *gpu)
{
    int error = gpu_await_default_stream(gpu);
    for (struct link *link = gpus.first; link && !error; link = link->next) {
        struct gpu *other = CONTAINER_OF(link, struct gpu, link);
        if (other != gpu && gpu_is_alive(other))
            error = await_default_stream(other);
    }
    return error;
}
