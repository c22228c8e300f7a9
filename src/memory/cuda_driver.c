#include "memory/cuda_driver.h"

#include <dlfcn.h>
#include <stdio.h>

#include "base/error.h"
#include "boot/install_path.h"
#include "os/large_stack.h"

struct cuda_driver cuda;
struct library_watch cuda_watch = {.link = LIBRARY_WATCH_UNKNOWN, .name = "libcuda.so"};

static int open_marker(void *result)
{
    static char path[PATH_MAX];
    if (install_path("lib/dunlin/marker.so", path) == MPI_SUCCESS)
        *(void **)result = dlopen(path, RTLD_LAZY);
    return 0;
}

static void *load_marker(void)
{
    void *marker = NULL;
    large_stack_call(open_marker, (void *)&marker);
    return marker;
}

static void *find_function(const char *symbol)
{
    void *function = dlsym(cuda_watch.handle, symbol);
    if (!function)
        cuda.missing = symbol;
    return function;
}

#define FIND_FUNCTION(name, suffix, parameters) *(void **)&cuda.name = find_function(#name #suffix);

bool cuda_is_loaded(void)
{
    if (!cuda_watch.handle && cuda_may_be_loaded()) {
        library_watch_look(&cuda_watch, load_marker);
        if (cuda_watch.handle) {
            CUDA_FUNCTIONS(FIND_FUNCTION)
        }
    }
    return cuda.cuPointerGetAttributes;
}

int cuda_check(const char *function, cuda_result result, int device)
{
    if (likely(result == CUDA_OK))
        return MPI_SUCCESS;
    const char *name = NULL;
    const char *text = NULL;
    cuda.cuGetErrorName(result, &name);
    cuda.cuGetErrorString(result, &text);
    int error = result == CUDA_OUT_OF_MEMORY ? MPI_ERR_NO_MEM : MPI_ERR_OTHER;
    char gpu[sizeof "GPU -2147483648"] = "a GPU";
    if (device != UNKNOWN_DEVICE)
        snprintf(gpu, sizeof gpu, "GPU %d", device);
    return fail(error, "%s failed for %s: %s (%s, %u)", function, gpu, text ? text : "unknown error",
                name ? name : "no name", result);
}
