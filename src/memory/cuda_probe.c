#include "memory/cuda_probe.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#include "memory/cuda_abi.h"
#include "os/compiler.h"
#include "os/large_stack.h"

#define SYMBOL_TEXT(name, suffix, parameters) #name #suffix "\0"

/* The toolkit's stub, which is there for linking, has every function and fails in each. */
enum cuda_fitness cuda_judge(void *library, int *version)
{
    cuda_result (*get_version)(int *version);
    *(void **)&get_version = dlsym(library, "cuDriverGetVersion");
    if (!get_version || get_version(version) != CUDA_OK)
        return CUDA_IS_STUB;
    for (const char *symbol = CUDA_FUNCTIONS(SYMBOL_TEXT); *symbol; symbol += strlen(symbol) + 1)
        if (!dlsym(library, symbol))
            return CUDA_IS_TOO_OLD;
    return CUDA_IS_FIT;
}

static int probe(void *flags)
{
    int version;
    void *library = dlopen(CUDA_LIBRARY, RTLD_LAZY | *(int *)flags);
    if (!library)
        return false;
    bool is_fit = cuda_judge(library, &version) == CUDA_IS_FIT;
    dlclose(library);
    return is_fit;
}

/* Some programs ask before each operation, so the driver is loaded only once. After a no, the program may
 * still load one from a folder that the loader does not search. */
bool cuda_is_available(void)
{
    static atomic_bool was_found;
    static atomic_bool was_missed;
    if (was_found)
        return true;
    int flags = was_missed ? RTLD_NOLOAD : 0;
    bool is_found = large_stack_call(probe, &flags);
    *(is_found ? &was_found : &was_missed) = true;
    return is_found;
}
