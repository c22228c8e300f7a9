/* The part of the driver's interface that the tests and the stand-in have beyond memory/cuda_abi.h. A
 * function may be in both lists. test_interface.py holds them against cuda.h. */
#pragma once

#include "../../src/memory/cuda_abi.h"

#define MORE_CUDA_CONSTANTS(X)                                                                               \
    X(CUDA_ERROR_INVALID_VALUE, 1)                                                                           \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)                                                                         \
    X(CUDA_ERROR_NO_DEVICE, 100)                                                                             \
    X(CUDA_ERROR_INVALID_DEVICE, 101)                                                                        \
    X(CUDA_ERROR_INVALID_IMAGE, 200)                                                                         \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                                                                       \
    X(CUDA_ERROR_MAP_FAILED, 205)                                                                            \
    X(CUDA_ERROR_ALREADY_MAPPED, 208)                                                                        \
    X(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, 217)                                                               \
    X(CUDA_ERROR_INVALID_PTX, 218)                                                                           \
    X(CUDA_ERROR_INVALID_HANDLE, 400)                                                                        \
    X(CUDA_ERROR_NOT_FOUND, 500)                                                                             \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                                                       \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                                                                  \
    X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712)                                                        \
    X(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, 713)                                                            \
    X(CUDA_ERROR_MISALIGNED_ADDRESS, 716)                                                                    \
    X(CUDA_ERROR_LAUNCH_FAILED, 719)                                                                         \
    X(CUDA_ERROR_NOT_PERMITTED, 800)                                                                         \
    X(CUDA_ERROR_NOT_SUPPORTED, 801)                                                                         \
    X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)                                                            \
    X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901)                                                            \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                                                               \
    X(CUDA_ERROR_UNKNOWN, 999)                                                                               \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                          \
    X(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 19)                                                           \
    X(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 41)                                                            \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                                      \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                                      \
    X(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 83)                                                                \
    X(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 102)                                          \
    X(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)                                                       \
    X(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                                                                \
    X(CU_POINTER_ATTRIBUTE_HOST_POINTER, 4)                                                                  \
    X(CU_MEM_ATTACH_GLOBAL, 1)                                                                               \
    X(CU_MEMHOSTREGISTER_PORTABLE, 1)                                                                        \
    X(CU_MEMHOSTREGISTER_DEVICEMAP, 2)                                                                       \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                                                      \
    X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                                                                        \
    X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)                                                                 \
    X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0)                                                                      \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                                     \
    X(CU_STREAM_WAIT_VALUE_GEQ, 0)                                                                           \
    X(CU_STREAM_WAIT_VALUE_EQ, 1)                                                                            \
    X(CU_STREAM_WAIT_VALUE_AND, 2)                                                                           \
    X(CU_STREAM_WAIT_VALUE_NOR, 3)

struct cuda_location {
    unsigned type;
    int id;
};

struct cuda_allocation_properties {
    unsigned type;
    unsigned handle_types;
    struct cuda_location location;
    void *windows_data;
    unsigned char flags[8];
};

struct cuda_access {
    struct cuda_location location;
    unsigned flags;
};

#ifdef CUDA_VERSION
typedef CUmemAllocationProp cuda_allocation_properties;
typedef CUmemAccessDesc cuda_access;
#else
typedef struct cuda_allocation_properties cuda_allocation_properties;
typedef struct cuda_access cuda_access;
#define MORE_CUDA_ENUMERATOR(name, value) name = (value),
enum { MORE_CUDA_CONSTANTS(MORE_CUDA_ENUMERATOR) };
#endif

typedef unsigned long long cuda_physical_memory;
typedef struct CUgraph_st *cuda_graph;
typedef void cuda_host_function(void *argument);

/* cuda.h now maps cuCtxCreate to a later version, which older drivers lack. */
#define MORE_CUDA_FUNCTIONS(X)                                                                               \
    X(cuInit, , (unsigned flags))                                                                            \
    X(cuDriverGetVersion, , (int *version))                                                                  \
    X(cuDeviceGetCount, , (int *count))                                                                      \
    X(cuDeviceGetName, , (char *name, int length, int device))                                               \
    X(cuDeviceGetAttribute, , (int *value, unsigned attribute, int device))                                  \
    X(cuDeviceTotalMem, _v2, (size_t * bytes, int device))                                                   \
    X(cuDeviceCanAccessPeer, , (int *can_access, int device, int peer))                                      \
    X(cuDevicePrimaryCtxReset, _v2, (int device))                                                            \
    X(cuCtxCreate, _v2, (cuda_context * context, unsigned flags, int device))                                \
    X(cuCtxDestroy, _v2, (cuda_context context))                                                             \
    X(cuCtxSetCurrent, , (cuda_context context))                                                             \
    X(cuCtxSynchronize, , (void))                                                                            \
    X(cuPointerGetAttribute, , (void *value, unsigned attribute, cuda_address address))                      \
    X(cuMemGetInfo, _v2, (size_t * free_bytes, size_t * total_bytes))                                        \
    X(cuMemAllocManaged, , (cuda_address * address, size_t bytes, unsigned flags))                           \
    X(cuMemAllocAsync, , (cuda_address * address, size_t bytes, cuda_stream stream))                         \
    X(cuMemFreeAsync, , (cuda_address address, cuda_stream stream))                                          \
    X(cuMemAllocHost, _v2, (void **address, size_t bytes))                                                   \
    X(cuMemHostRegister, _v2, (void *address, size_t bytes, unsigned flags))                                 \
    X(cuMemHostUnregister, , (void *address))                                                                \
    X(cuMemHostGetDevicePointer, _v2, (cuda_address * on_device, void *address, unsigned flags))             \
    X(cuMemGetAllocationGranularity, ,                                                                       \
      (size_t * bytes, const cuda_allocation_properties *properties, unsigned option))                       \
    X(cuMemCreate, ,                                                                                         \
      (cuda_physical_memory * memory, size_t bytes, const cuda_allocation_properties *properties,            \
       unsigned long long flags))                                                                            \
    X(cuMemRelease, , (cuda_physical_memory memory))                                                         \
    X(cuMemAddressReserve, ,                                                                                 \
      (cuda_address * address, size_t bytes, size_t alignment, cuda_address hint, unsigned long long flags)) \
    X(cuMemAddressFree, , (cuda_address address, size_t bytes))                                              \
    X(cuMemMap, ,                                                                                            \
      (cuda_address address, size_t bytes, size_t offset, cuda_physical_memory memory,                       \
       unsigned long long flags))                                                                            \
    X(cuMemUnmap, , (cuda_address address, size_t bytes))                                                    \
    X(cuMemSetAccess, , (cuda_address address, size_t bytes, const cuda_access *access, size_t count))       \
    X(cuMemcpy, , (cuda_address to, cuda_address from, size_t bytes))                                        \
    X(cuMemcpyHtoD, _v2, (cuda_address to, const void *from, size_t bytes))                                  \
    X(cuMemcpyDtoH, _v2, (void *to, cuda_address from, size_t bytes))                                        \
    X(cuMemcpyDtoD, _v2, (cuda_address to, cuda_address from, size_t bytes))                                 \
    X(cuMemcpyHtoDAsync, _v2, (cuda_address to, const void *from, size_t bytes, cuda_stream stream))         \
    X(cuMemcpyDtoHAsync, _v2, (void *to, cuda_address from, size_t bytes, cuda_stream stream))               \
    X(cuMemcpyDtoDAsync, _v2, (cuda_address to, cuda_address from, size_t bytes, cuda_stream stream))        \
    X(cuMemsetD8, _v2, (cuda_address to, unsigned char value, size_t count))                                 \
    X(cuMemsetD32, _v2, (cuda_address to, unsigned value, size_t count))                                     \
    X(cuMemsetD8Async, , (cuda_address to, unsigned char value, size_t count, cuda_stream stream))           \
    X(cuMemsetD32Async, , (cuda_address to, unsigned value, size_t count, cuda_stream stream))               \
    X(cuStreamDestroy, _v2, (cuda_stream stream))                                                            \
    X(cuStreamGetCtx, , (cuda_stream stream, cuda_context * context))                                        \
    X(cuStreamGetFlags, , (cuda_stream stream, unsigned *flags))                                             \
    X(cuStreamBeginCapture, _v2, (cuda_stream stream, unsigned mode))                                        \
    X(cuStreamIsCapturing, , (cuda_stream stream, unsigned *status))                                         \
    X(cuStreamEndCapture, , (cuda_stream stream, cuda_graph * graph))                                        \
    X(cuGraphDestroy, , (cuda_graph graph))                                                                  \
    X(cuStreamWaitEvent, , (cuda_stream stream, cuda_event event, unsigned flags))                           \
    X(cuStreamWaitValue32, _v2, (cuda_stream stream, cuda_address address, unsigned value, unsigned flags))  \
    X(cuStreamWriteValue32, _v2, (cuda_stream stream, cuda_address address, unsigned value, unsigned flags)) \
    X(cuLaunchHostFunc, , (cuda_stream stream, cuda_host_function * function, void *argument))               \
    X(cuModuleUnload, , (cuda_module module))

#define ALL_CUDA_FUNCTIONS(X) CUDA_FUNCTIONS(X) MORE_CUDA_FUNCTIONS(X)
