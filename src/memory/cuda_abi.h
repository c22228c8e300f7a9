/* As much of the interface of NVIDIA's driver as Dunlin uses, so that building needs no CUDA. The tests hold
 * it against cuda.h. */
#pragma once

#include <stddef.h>

typedef unsigned cuda_result;
typedef unsigned long long cuda_address;
typedef struct CUctx_st *cuda_context;
typedef struct CUstream_st *cuda_stream;
typedef struct CUevent_st *cuda_event;
typedef struct CUmod_st *cuda_module;
typedef struct CUfunc_st *cuda_function;

#ifndef CUDA_VERSION
struct CUipcMemHandle_st {
    char reserved[64];
};
#endif

typedef struct CUipcMemHandle_st cuda_ipc_handle;

#define CUDA_LIBRARY "libcuda.so.1"
#define CUDA_LEGACY_STREAM ((cuda_stream)1)
#define CUDA_PER_THREAD_STREAM ((cuda_stream)2)

/* X(our name without CUDA_, the name in cuda.h, the value) */
#define CUDA_CONSTANTS(X)                                                                                    \
    X(OK, CUDA_SUCCESS, 0)                                                                                   \
    X(OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                                            \
    X(NOT_INITIALIZED, CUDA_ERROR_NOT_INITIALIZED, 3)                                                        \
    X(DEINITIALIZED, CUDA_ERROR_DEINITIALIZED, 4)                                                            \
    X(STUB_LIBRARY, CUDA_ERROR_STUB_LIBRARY, 34)                                                             \
    X(NO_DEVICE, CUDA_ERROR_NO_DEVICE, 100)                                                                  \
    X(NOT_READY, CUDA_ERROR_NOT_READY, 600)                                                                  \
    X(CAPTURE_IMPLICIT, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                                             \
    X(POINTER_CONTEXT, CU_POINTER_ATTRIBUTE_CONTEXT, 1)                                                      \
    X(POINTER_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                              \
    X(POINTER_BUFFER_ID, CU_POINTER_ATTRIBUTE_BUFFER_ID, 7)                                                  \
    X(POINTER_IS_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                                                \
    X(POINTER_DEVICE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                                \
    X(POINTER_HAS_IPC, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10)                                  \
    X(POINTER_RANGE_START, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                                        \
    X(POINTER_RANGE_SIZE, CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                                               \
    X(MEMORY_HOST, CU_MEMORYTYPE_HOST, 1)                                                                    \
    X(MEMORY_DEVICE, CU_MEMORYTYPE_DEVICE, 2)                                                                \
    X(STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)                                                        \
    X(STREAM_NOT_CAPTURING, CU_STREAM_CAPTURE_STATUS_NONE, 0)                                                \
    X(CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                    \
    X(WAIT_FOR_AT_LEAST, CU_STREAM_WAIT_VALUE_GEQ, 0)                                                        \
    X(WRITE_AFTER_BARRIER, CU_STREAM_WRITE_VALUE_DEFAULT, 0)                                                 \
    X(EVENT_DISABLE_TIMING, CU_EVENT_DISABLE_TIMING, 2)                                                      \
    X(HOST_PORTABLE, CU_MEMHOSTALLOC_PORTABLE, 1)                                                            \
    X(HOST_DEVICE_MAP, CU_MEMHOSTALLOC_DEVICEMAP, 2)                                                         \
    X(IPC_LAZY_PEER_ACCESS, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)

#define CUDA_ENUMERATOR(name, official_name, value) CUDA_##name = (value),
enum { CUDA_CONSTANTS(CUDA_ENUMERATOR) };

/* X(name, the suffix of its symbol, parameters). cuCtxGetId is the newest, from CUDA 12.0. */
#define CUDA_FUNCTIONS(X)                                                                                    \
    X(cuPointerGetAttributes, , (unsigned count, unsigned *attributes, void **values, cuda_address address)) \
    X(cuGetErrorName, , (cuda_result result, const char **name))                                             \
    X(cuGetErrorString, , (cuda_result result, const char **text))                                           \
    X(cuCtxGetCurrent, , (cuda_context * context))                                                           \
    X(cuCtxGetDevice, , (int *device))                                                                       \
    X(cuCtxGetId, , (cuda_context context, unsigned long long *id))                                          \
    X(cuCtxPushCurrent, _v2, (cuda_context context))                                                         \
    X(cuCtxPopCurrent, _v2, (cuda_context * context))                                                        \
    X(cuDeviceGet, , (int *device, int ordinal))                                                             \
    X(cuDevicePrimaryCtxGetState, , (int device, unsigned *flags, int *is_active))                           \
    X(cuDevicePrimaryCtxRetain, , (cuda_context * context, int device))                                      \
    X(cuDevicePrimaryCtxRelease, _v2, (int device))                                                          \
    X(cuStreamCreate, , (cuda_stream * stream, unsigned flags))                                              \
    X(cuStreamQuery, , (cuda_stream stream))                                                                 \
    X(cuStreamSynchronize, , (cuda_stream stream))                                                           \
    X(cuStreamGetCtx, , (cuda_stream stream, cuda_context * context))                                        \
    X(cuStreamIsCapturing, , (cuda_stream stream, unsigned *status))                                         \
    X(cuThreadExchangeStreamCaptureMode, , (unsigned *mode))                                                 \
    X(cuStreamWaitValue32, _v2, (cuda_stream stream, cuda_address word, unsigned value, unsigned flags))     \
    X(cuStreamWriteValue32, _v2, (cuda_stream stream, cuda_address word, unsigned value, unsigned flags))    \
    X(cuLaunchHostFunc, , (cuda_stream stream, void (*function)(void *), void *argument))                    \
    X(cuEventCreate, , (cuda_event * event, unsigned flags))                                                 \
    X(cuEventDestroy, _v2, (cuda_event event))                                                               \
    X(cuEventRecord, , (cuda_event event, cuda_stream stream))                                               \
    X(cuEventQuery, , (cuda_event event))                                                                    \
    X(cuEventSynchronize, , (cuda_event event))                                                              \
    X(cuMemAlloc, _v2, (cuda_address * address, size_t bytes))                                               \
    X(cuMemFree, _v2, (cuda_address address))                                                                \
    X(cuMemHostAlloc, , (void **address, size_t bytes, unsigned flags))                                      \
    X(cuMemFreeHost, , (void *address))                                                                      \
    X(cuMemcpyAsync, , (cuda_address to, cuda_address from, size_t bytes, cuda_stream stream))               \
    X(cuIpcGetMemHandle, , (cuda_ipc_handle * handle, cuda_address address))                                 \
    X(cuIpcOpenMemHandle, _v2, (cuda_address * address, cuda_ipc_handle handle, unsigned flags))             \
    X(cuIpcCloseMemHandle, , (cuda_address address))                                                         \
    X(cuModuleLoadData, , (cuda_module * module, const void *image))                                         \
    X(cuModuleGetFunction, , (cuda_function * function, cuda_module module, const char *name))               \
    X(cuLaunchKernel, ,                                                                                      \
      (cuda_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,          \
       unsigned block_y, unsigned block_z, unsigned shared_bytes, cuda_stream stream, void **arguments,      \
       void **extra))
