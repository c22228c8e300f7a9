/* The stand-in is as hard on its caller as it says, and counts and fails as told. Its arguments are the PTX
 * and a mistake for a kernel to make. test_stand_in.py runs it. */
#include "../../src/datatype/gpu_kernels.h"
#include "device.h"

enum { BYTES = 1024 };

static char ptx[1 << 20];
static cuda_stream stream;

static cuda_function load_pack_kernel(void)
{
    cuda_module module;
    cuda_function function;
    CHECK_CUDA(cuModuleLoadData(&module, ptx));
    CHECK_EQUAL(cuModuleGetFunction(&function, module, "dunlin_other"), CUDA_ERROR_NOT_FOUND);
    CHECK_CUDA(cuModuleGetFunction(&function, module, GPU_PACK_KERNEL));
    return function;
}

/* In words of four bytes. */
static cuda_result launch_copy(cuda_function function, void *to, const void *from)
{
    struct gpu_pack job = {.stream.unit = BYTES,
                           .memory = (uintptr_t)from,
                           .packed = (uintptr_t)to,
                           .bytes = BYTES,
                           .word = 4,
                           .is_gather = true};
    return cuLaunchKernel(function, 2, 1, 1, 32, 1, 1, 0, stream, (void *[]){&job}, NULL);
}

/* Memory that a kernel in the current context may not read for BYTES bytes. */
static char *bad_source(const char *mistake)
{
    cuda_context context;
    if (strcmp(mistake, "pageable") == 0)
        return ptx;
    if (strcmp(mistake, "short") == 0)
        return device_allocate(FROM_DEVICE, BYTES - 1);
    if (strcmp(mistake, "misaligned") == 0)
        return (char *)device_allocate(FROM_DEVICE, 2 * BYTES) + 2;
    if (strcmp(mistake, "unmapped") == 0)
        return device_allocate(FROM_REGISTERED, BYTES);
    bool is_pool = strcmp(mistake, "other-device") == 0;
    CHECK(is_pool || strcmp(mistake, "other-context") == 0);
    CHECK_CUDA(cuCtxCreate(&context, 0, is_pool));
    char *memory = device_allocate(is_pool ? FROM_POOL : FROM_DEVICE, BYTES);
    CHECK_CUDA(cuCtxPopCurrent(&context));
    return memory;
}

static void test_mistake(const char *mistake)
{
    static char *source; /* still reachable at the end, for LeakSanitizer */
    cuda_result fault =
        strcmp(mistake, "misaligned") == 0 ? CUDA_ERROR_MISALIGNED_ADDRESS : CUDA_ERROR_ILLEGAL_ADDRESS;
    source = bad_source(mistake);
    CHECK_CUDA(launch_copy(load_pack_kernel(), device_allocate(FROM_DEVICE, BYTES), source));
    CHECK_EQUAL(cuStreamSynchronize(stream), fault);
    CHECK_EQUAL(cuMemAlloc(&(cuda_address){0}, 1), fault);
}

static void test_work_is_late(void)
{
    cuda_function function = load_pack_kernel();
    char *pinned = device_allocate(FROM_PINNED, BYTES);
    char *memory = device_allocate(FROM_DEVICE, BYTES);
    char *spare = device_allocate(FROM_DEVICE, BYTES);

    /* The legacy stream's copy from pageable memory has not ended when its call returns. */
    CHECK_CUDA(cuMemcpyHtoD(address_on_device(memory), ptx, BYTES));
    CHECK_CUDA(launch_copy(function, pinned, memory));
    CHECK_CUDA(cuStreamSynchronize(stream));
    CHECK(pinned[0] != ptx[0]);

    CHECK_CUDA(cuStreamSynchronize(CUDA_LEGACY_STREAM));
    CHECK_CUDA(launch_copy(function, pinned, memory));
    CHECK(pinned[0] != ptx[0]);
    device_free(FROM_DEVICE, spare);
    CHECK(memcmp(pinned, ptx, BYTES) == 0);

    CHECK_CUDA(cuMemsetD8Async(address_on_device(pinned), 1, BYTES, stream));
    CHECK(pinned[BYTES - 1] != 1);
    load_pack_kernel();
    CHECK_EQUAL(pinned[BYTES - 1], 1);
    device_free(FROM_DEVICE, memory);
    device_free(FROM_PINNED, pinned);
}

static void test_modules(void)
{
    cuda_context context;
    cuda_module module;
    cuda_function function = load_pack_kernel();
    CHECK_EQUAL(cuModuleLoadData(&module, "text"), CUDA_ERROR_INVALID_IMAGE);
    CHECK_EQUAL(cuModuleLoadData(&module,
                                 ".version 4.0 .target sm_50 .entry dunlin_pack(.param .align 8 .b8 job[8])"),
                CUDA_ERROR_INVALID_PTX);
    CHECK_CUDA(cuCtxCreate(&context, 0, 1));
    CHECK_EQUAL(launch_copy(function, NULL, NULL), CUDA_ERROR_INVALID_HANDLE);
    CHECK_CUDA(cuCtxDestroy(context));
}

static void test_counters_and_failures(void)
{
    cuda_address address;
    CHECK(stand_in_count(STAND_IN_CONTEXTS) == 1 && stand_in_count(STAND_IN_CONTEXTS + 1) == 1);
    CHECK(stand_in_count(STAND_IN_DEVICE_BYTES) == 0 && stand_in_count(STAND_IN_PINNED_BYTES) == 0);
    CHECK(stand_in_calls("cuLaunchKernel") == 3 && stand_in_count(STAND_IN_HOST_BYTES) == BYTES);

    stand_in_fail("cuCtxSynchronize", 2, false, CUDA_ERROR_UNKNOWN);
    for (int call = 1; call <= 3; call++)
        CHECK_EQUAL(cuCtxSynchronize(), call == 2 ? CUDA_ERROR_UNKNOWN : CUDA_OK);
    stand_in_fail("cuCtxSynchronize", 2, true, CUDA_ERROR_UNKNOWN);
    for (int call = 1; call <= 3; call++)
        CHECK_EQUAL(cuCtxSynchronize(), call >= 2 ? CUDA_ERROR_UNKNOWN : CUDA_OK);
    stand_in_fail("cuCtxSynchronize", 0, false, 0);
    CHECK_CUDA(cuCtxSynchronize());

    stand_in_limit_memory(BYTES);
    CHECK_CUDA(cuMemAlloc(&address, BYTES));
    CHECK_EQUAL(cuMemAlloc(&address, 1), CUDA_OUT_OF_MEMORY);
    CHECK_EQUAL(stand_in_count(STAND_IN_DEVICE_BYTES), BYTES);
}

int main(int count, char **arguments)
{
    FILE *file = count > 1 ? fopen(arguments[1], "r") : NULL;
    test_start();
    CHECK(file && fread(ptx, 1, sizeof ptx - 1, file) > BYTES && feof(file) && fclose(file) == 0);
    device_start(0);
    CHECK(has_stand_in() && cuCtxGetId);
    CHECK_CUDA(cuStreamCreate(&stream, CUDA_STREAM_NON_BLOCKING));
    if (count > 2) {
        test_mistake(arguments[2]);
    } else {
        test_work_is_late();
        test_modules();
        test_counters_and_failures();
    }
    return test_end();
}
