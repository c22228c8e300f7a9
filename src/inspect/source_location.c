#include "inspect/source_location.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "inspect/debug_info.h"

enum { FRAME_LIMIT = 64 };

static const struct link_map *module_of(const void *address, Dl_info *symbol)
{
    void *module;
    return dladdr1(address, symbol, &module, RTLD_DL_LINKMAP) ? module : NULL;
}

bool location_is_in_library(const void *address)
{
    static const char prefix[] = "libmpi";
    Dl_info unused;
    const struct link_map *module = module_of(address, &unused);
    const struct link_map *own = module_of(prefix, &unused);
    return module && (module == own || strncmp(basename(module->l_name), prefix, strlen(prefix)) == 0);
}

/* A sanitizer adds a frame before the library's first, so the search starts after that. */
const void *location_of_call(void)
{
    void *frames[FRAME_LIMIT];
    int count = backtrace(frames, FRAME_LIMIT);
    bool has_entered = false;
    for (int frame = 0; frame < count; frame++) {
        bool is_ours = location_is_in_library(frames[frame]);
        if (has_entered && !is_ours)
            return frames[frame];
        has_entered |= is_ours;
    }
    return NULL;
}

void location_describe(const void *return_address, char text[LOCATION_LIMIT])
{
    text[0] = '\0';
    if (!return_address)
        return;
    /* The return address itself may belong to the next line, or to the next function. */
    const char *address = (const char *)return_address - 1;
    Dl_info symbol;
    const struct link_map *module = module_of(address, &symbol);
    if (!module)
        return;
    bool is_program = !module->l_name[0];
    struct source_line line =
        debug_info_find(is_program ? "/proc/self/exe" : module->l_name, (uintptr_t)address - module->l_addr);
    const char *function = line.function ? line.function : symbol.dli_sname;
    if (line.file)
        snprintf(text, LOCATION_LIMIT, "%s:%d", basename(line.file), line.number);
    else
        snprintf(text, LOCATION_LIMIT, "%.120s%s%s", function ? function : "", function ? "() in " : "",
                 is_program ? program_invocation_short_name : basename(module->l_name));
}
