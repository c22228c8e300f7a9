#include "contexts.h"

#include <stdio.h>

#include "regions.h"
#include "work.h"

enum { MOST_CONTEXTS = 64, DEEPEST_STACK = 16 };

/* The primary contexts come first, by device. */
static struct CUctx_st contexts[MOST_CONTEXTS];

static _Thread_local cuda_context stack[DEEPEST_STACK];
static _Thread_local int depth;

cuda_context current_context(void)
{
    return depth > 0 ? stack[depth - 1] : NULL;
}

static cuda_result check_handle(cuda_context context)
{
    REQUIRE((uintptr_t)context - (uintptr_t)contexts < sizeof contexts, CUDA_ERROR_INVALID_CONTEXT);
    return context->id ? CUDA_OK : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

cuda_result context_health(cuda_context context)
{
    TRY(check_handle(context));
    return context->fault;
}

void context_fault(cuda_context context, cuda_result fault, const char *who, cuda_address address)
{
    fprintf(stderr, "CUDA stand-in: %s on GPU %d touches %#llx, which is %s\n", who, context->device, address,
            fault == CUDA_ERROR_MISALIGNED_ADDRESS ? "misaligned" : "out of its reach");
    context->fault = fault;
}

static void create(cuda_context context, int device)
{
    static unsigned long long last_id;
    *context = (struct CUctx_st){.id = ++last_id, .device = device, .references = context->references};
    counters[STAND_IN_CONTEXTS + device]++;
}

/* Its events and modules know that they are gone by its id. */
static void destroy(cuda_context context)
{
    work_finish_all(context);
    streams_destroy_all(context);
    regions_remove_all(context);
    context->id = 0;
}

static cuda_result push(cuda_context context)
{
    TRY(check_handle(context));
    if (depth == DEEPEST_STACK)
        give_up("a thread has pushed %d contexts and popped none", depth);
    stack[depth++] = context;
    return CUDA_OK;
}

cuda_result cuDevicePrimaryCtxRetain(cuda_context *context, int device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    *context = &contexts[device];
    if (!contexts[device].id)
        create(*context, device);
    contexts[device].references++;
    return CUDA_OK;
}

cuda_result cuDevicePrimaryCtxRelease(int device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    REQUIRE(contexts[device].references > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--contexts[device].references == 0)
        destroy(&contexts[device]);
    return CUDA_OK;
}

cuda_result cuDevicePrimaryCtxReset(int device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    destroy(&contexts[device]);
    return CUDA_OK;
}

cuda_result cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active)
{
    ENTER(NEEDS_INIT);
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    *flags = 0;
    *is_active = contexts[device].id != 0;
    return CUDA_OK;
}

cuda_result cuCtxCreate(cuda_context *context, unsigned flags, int device)
{
    (void)flags;
    ENTER(NEEDS_INIT);
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    for (int i = STAND_IN_MOST_DEVICES; i < MOST_CONTEXTS; i++) {
        if (!contexts[i].id) {
            create(*context = &contexts[i], device);
            return push(*context);
        }
    }
    return CUDA_OUT_OF_MEMORY;
}

cuda_result cuCtxDestroy(cuda_context context)
{
    ENTER(NEEDS_INIT);
    TRY(check_handle(context));
    REQUIRE(context >= &contexts[STAND_IN_MOST_DEVICES], CUDA_ERROR_INVALID_CONTEXT);
    destroy(context);
    depth -= context == current_context();
    return CUDA_OK;
}

cuda_result cuCtxPushCurrent(cuda_context context)
{
    ENTER(NEEDS_INIT);
    return push(context);
}

cuda_result cuCtxPopCurrent(cuda_context *context)
{
    ENTER(NEEDS_INIT);
    REQUIRE(depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (context)
        *context = current_context();
    depth--;
    return CUDA_OK;
}

cuda_result cuCtxSetCurrent(cuda_context context)
{
    ENTER(NEEDS_INIT);
    TRY(context ? check_handle(context) : CUDA_OK);
    depth -= depth > 0;
    return context ? push(context) : CUDA_OK;
}

cuda_result cuCtxGetCurrent(cuda_context *context)
{
    ENTER(NEEDS_INIT);
    *context = current_context();
    return CUDA_OK;
}

cuda_result cuCtxGetDevice(int *device)
{
    ENTER(NEEDS_INIT);
    TRY(check_handle(current_context()));
    *device = current_context()->device;
    return CUDA_OK;
}

cuda_result cuCtxSynchronize(void)
{
    ENTER(NEEDS_CONTEXT);
    work_finish_all(current_context());
    return context_health(current_context());
}

static cuda_result get_id(cuda_context context, unsigned long long *id)
{
    ENTER_AS("cuCtxGetId", NEEDS_INIT);
    context = context ? context : current_context();
    TRY(check_handle(context));
    *id = context->id;
    return CUDA_OK;
}

/* dlsym returns what this does, so the function can be missing, as it is from an old driver. */
__attribute__((used)) static __typeof__(get_id) *choose_get_id(void)
{
    return setting("STAND_IN_VERSION", 12000) >= 12000 ? get_id : NULL;
}

/* NOLINTNEXTLINE(readability-redundant-declaration): this is its definition. */
cuda_result cuCtxGetId(cuda_context context, unsigned long long *id) __attribute__((ifunc("choose_get_id")));
