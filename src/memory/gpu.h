/* Kinds of memory, and Dunlin's state in each CUDA context that the program's buffers belong to.
 *
 * All of Dunlin's work in a context goes to one stream of its own, which never waits for the program's work.
 * So every wait for that stream is short, and may happen under the library's lock. The program's default
 * stream is waited for when a call begins, without the lock.
 */
#pragma once

#include "base/error.h"
#include "base/library_lock.h"
#include "base/list.h"
#include "memory/cuda_driver.h"

/* Memory that the host must not touch. Host memory, pinned or not, has no kind. */
struct memory_kind {
    struct gpu *gpu;
    bool is_mixed; /* some of it lies elsewhere, beyond the reach of that GPU's kernels */
};

/* It lasts until the process ends, also if its context does not. */
struct gpu {
    struct link link;
    struct memory_kind kind;
    struct memory_kind mixed_kind;
    cuda_context context;
    unsigned long long context_id; /* never reused, unlike the handle */
    int device;
    cuda_stream stream; /* made by the first gpu_enter */
    cuda_module kernels;
    struct list idle_buffers;
    struct list ipc_mappings;
};

enum memory_type { MEMORY_HOST, MEMORY_PINNED, MEMORY_DEVICE, MEMORY_MANAGED };

/* What the driver knows of the allocation that an address lies in. */
struct memory_info {
    enum memory_type type;
    struct gpu *gpu; /* NULL for MEMORY_HOST */
    uintptr_t start;
    size_t size;
    unsigned long long buffer_id; /* never reused, unlike the address */
    bool has_ipc;
};

struct memory_info memory_query(const void *address);

/* Managed memory counts as the device's, since the host would have to fetch it page by page. */
static inline bool memory_is_on_gpu(const struct memory_info *memory)
{
    return memory->type >= MEMORY_DEVICE;
}

/* The GPU of the calling thread's current context, or NULL. */
struct gpu *gpu_current(void);

/* The GPU that one of the program's streams belongs to. */
int gpu_of_stream(cuda_stream stream, struct gpu **gpu);

/* Whether its context still exists. If not, its stream and all its buffers are gone, the pinned ones too. */
bool gpu_is_alive(const struct gpu *gpu);

/* The same, but false after an explained MPI_ERR_OTHER. */
bool gpu_is_usable(const struct gpu *gpu);

/* Calls a function of the driver in the GPU's context, and gives an MPI error class. */
#define GPU_CALL(gpu, function, ...)                                                                         \
    (gpu_enter(gpu) ? gpu_leave(gpu, #function, cuda.function(__VA_ARGS__)) : MPI_ERR_OTHER)

/* The same without the library's lock, for a call that may block until one of the program's streams moves on.
 * Any call that adds work to such a stream may, since its queue is finite. */
#define GPU_CALL_UNLOCKED(gpu, function, ...)                                                                \
    __extension__({                                                                                          \
        int error_of_call = MPI_ERR_OTHER;                                                                   \
        if (gpu_enter(gpu)) {                                                                                \
            struct caller outer_call = callback_begin();                                                     \
            error_of_call = gpu_leave(gpu, #function, cuda.function(__VA_ARGS__));                           \
            callback_end(outer_call);                                                                        \
        }                                                                                                    \
        error_of_call;                                                                                       \
    })

/* For a function that adds work to `stream`: one of the program's, or NULL for Dunlin's own. */
#define GPU_CALL_FOR(stream, ...) ((stream) ? GPU_CALL_UNLOCKED(__VA_ARGS__) : GPU_CALL(__VA_ARGS__))

/* The halves of GPU_CALL. The first is false after an explained MPI_ERR_OTHER. */
bool gpu_enter(struct gpu *gpu);
int gpu_leave(const struct gpu *gpu, const char *function, cuda_result result);

/* The same for cleaning up, since they explain no failure. */
bool gpu_push(const struct gpu *gpu);
cuda_result gpu_pop(void);

/* Waits for Dunlin's own work, also after an error, and returns the first error. */
int gpu_finish(struct gpu *gpu, int error);

/* Waits for what the program has put on the legacy default stream, in a buffer's context and in the thread's
 * current one, whose kernels may reach the buffer too. It may give up the library's lock, so it belongs at
 * the start of a call. Accepts NULL. */
int gpu_await_default_stream(struct gpu *gpu);

/* The same and in every other context that has had a buffer, for memory of a mixed kind. */
int gpu_await_all_default_streams(struct gpu *gpu);
