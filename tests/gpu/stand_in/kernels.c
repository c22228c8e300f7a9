/* Modules and launches. The kernels are Dunlin's own source, compiled as C, with every access checked. */
#include <setjmp.h>
#include <stdio.h>

#include "regions.h"
#include "work.h"

/* A kernel runs under the lock, one thread after another. */
static struct {
    cuda_context context;
    uint64_t thread;
    uint64_t threads;
    uint64_t launch; /* counts from 1 */
    jmp_buf abandon;
} running;

static _Noreturn void fault(cuda_result error, cuda_address address)
{
    context_fault(running.context, error, "a kernel", address);
    longjmp(running.abandon, 1);
}

/* The region that one place in the source has touched last. */
struct window {
    uint64_t launch;
    cuda_address start;
    size_t last_offset; /* at which that place's type fits */
    uintptr_t contents;
    bool is_imported;
};

static NEVER_INLINE void move_window(struct window *window, cuda_address address, size_t size)
{
    if (span_at(address, running.context).size < size)
        fault(CUDA_ERROR_ILLEGAL_ADDRESS, address);
    cuda_address start = region_at(address)->start;
    struct span span = span_at(start, running.context);
    *window =
        (struct window){running.launch, start, span.size - size, (uintptr_t)span.contents, span.is_imported};
}

static ALWAYS_INLINE void *locate(struct window *window, cuda_address address, size_t size, size_t alignment)
{
    if (address % alignment != 0)
        fault(CUDA_ERROR_MISALIGNED_ADDRESS, address);
    if (window->launch != running.launch || address - window->start > window->last_offset)
        move_window(window, address, size);
    if (window->is_imported)
        counters[STAND_IN_IPC_BYTES] += size;
    return (void *)(window->contents + (uintptr_t)(address - window->start));
}

#define KERNEL static
#define THREAD_INDEX() running.thread
#define THREAD_COUNT() running.threads
#define AT(type, address)                                                                                    \
    (*(type *)({                                                                                             \
        static struct window window;                                                                         \
        locate(&window, address, sizeof(type), _Alignof(type));                                              \
    }))

#include "datatype/gpu_kernels.cu"

/* X(name, the type of its argument) */
#define KERNELS(X) X(dunlin_pack, struct gpu_pack) X(dunlin_reduce, struct gpu_reduce)

/* The threads run from the last to the first, since a kernel may rely on no order. */
#define DEFINE_GRID(name, type)                                                                              \
    static void run_##name(const void *argument)                                                             \
    {                                                                                                        \
        for (running.thread = running.threads; running.thread-- > 0;)                                        \
            name(*(const type *)argument);                                                                   \
    }
KERNELS(DEFINE_GRID)

#define DESCRIBE_KERNEL(name, type) {#name, sizeof(type), run_##name},
static const struct kernel {
    const char *name;
    size_t argument_size;
    void (*run)(const void *argument);
} kernels[] = {KERNELS(DESCRIBE_KERNEL)};

struct CUfunc_st {
    const struct kernel *kernel; /* NULL if the module lacks it */
    cuda_module module;
};

/* It is never freed, so that a use after its end is detected. */
struct CUmod_st {
    struct link link;
    unsigned long long context_id; /* zero once it is unloaded */
    struct CUfunc_st functions[LENGTH_OF(kernels)];
};

static struct list modules;

static cuda_result check_module(cuda_module handle)
{
    FOR_EACH (struct CUmod_st, module, modules)
        if (module == handle && module->context_id == current_context()->id)
            return CUDA_OK;
    return CUDA_ERROR_INVALID_HANDLE;
}

/* The index of the kernel that an entry of the PTX declares, with an argument of the right size, or -1. */
static int kernel_of(const char *entry)
{
    char name[64];
    size_t size;
    if (sscanf(entry, ".entry %63[^(]( .param .align 8 .b8 %*[^[][%zu]", name, &size) == 2)
        for (int i = 0; i < (int)LENGTH_OF(kernels); i++)
            if (strcmp(kernels[i].name, name) == 0 && kernels[i].argument_size == size)
                return i;
    return -1;
}

cuda_result cuModuleLoadData(cuda_module *result, const void *image)
{
    ENTER(NEEDS_NO_CAPTURE);
    REQUIRE(image && strstr(image, ".version") && strstr(image, ".target"), CUDA_ERROR_INVALID_IMAGE);
    work_finish_all(NULL);
    cuda_module module = allocate_zeroed(sizeof *module);
    for (const char *entry = image; (entry = strstr(entry, ".entry ")); entry++) {
        int index = kernel_of(entry);
        if (index < 0) {
            free(module);
            return CUDA_ERROR_INVALID_PTX;
        }
        module->functions[index] = (struct CUfunc_st){&kernels[index], module};
    }
    module->context_id = current_context()->id;
    list_append(&modules, &module->link);
    *result = module;
    return CUDA_OK;
}

cuda_result cuModuleUnload(cuda_module module)
{
    ENTER(NEEDS_CONTEXT);
    TRY(check_module(module));
    work_finish_all(NULL);
    module->context_id = 0;
    return CUDA_OK;
}

cuda_result cuModuleGetFunction(cuda_function *function, cuda_module module, const char *name)
{
    ENTER(NEEDS_CONTEXT);
    TRY(check_module(module));
    for (int i = 0; i < (int)LENGTH_OF(kernels); i++) {
        if (module->functions[i].kernel && strcmp(kernels[i].name, name) == 0) {
            *function = &module->functions[i];
            return CUDA_OK;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

struct launch {
    struct work work;
    const struct kernel *kernel;
    uint64_t threads;
    uint64_t argument[];
};

static bool run_launch(struct work *work, cuda_context context)
{
    const struct launch *launch = (struct launch *)work;
    running.launch++;
    running.context = context;
    running.threads = launch->threads;
    if (setjmp(running.abandon) == 0)
        launch->kernel->run(launch->argument);
    return true;
}

cuda_result cuLaunchKernel(cuda_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                           unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                           cuda_stream stream, void **arguments, void **extra)
{
    ENTER(NEEDS_CONTEXT);
    TRY(stream_resolve(&stream));
    REQUIRE(function && stream->context == current_context(), CUDA_ERROR_INVALID_HANDLE);
    TRY(check_module(function->module));
    REQUIRE(grid_x > 0 && grid_x <= INT32_MAX && block_x > 0 && block_x <= 1024 && arguments && !extra,
            CUDA_ERROR_INVALID_VALUE);
    REQUIRE(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && shared_bytes == 0,
            CUDA_ERROR_NOT_SUPPORTED);
    struct launch *launch = allocate_zeroed(sizeof *launch + function->kernel->argument_size);
    *launch = (struct launch){{.run = run_launch}, function->kernel, (uint64_t)grid_x * block_x};
    memcpy(launch->argument, arguments[0], function->kernel->argument_size);
    work_add(stream, &launch->work);
    return CUDA_OK;
}
