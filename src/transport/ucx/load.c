#include "transport/ucx/load.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/compiler.h"

/* UCX reads these as it loads and starts. Each is set for that long, unless the user has set it. */
static const struct preference {
    const char *name;
    const char *value;
    bool is_for_containers;
} preferences[] = {
    /* It would take over the program's handlers of these signals. */
    {"UCX_ERROR_SIGNALS", "", false},
    {"UCX_DEBUG_SIGNO", "0", false},

    /* Its hooks patch libc's code, which is not safe this late, when other threads may be running it. Without
     * them it cannot know when memory is unmapped, so it must cache nothing by address. */
    {"UCX_MEM_EVENTS", "n", false},
    {"UCX_MEM_MMAP_HOOK_MODE", "none", false},
    {"UCX_MEM_MALLOC_HOOKS", "n", false},
    {"UCX_MEM_MALLOC_RELOC", "n", false},
    {"UCX_MEMTYPE_CACHE", "n", false},
    {"UCX_RCACHE_ENABLE", "n", false},
    {"UCX_IB_REG_METHODS", "odp,direct", false},

    /* It would complain in the midst of the program's output. */
    {"UCX_LOG_FILE", "stderr", false},

    /* Each release knows only some of these names. */
    {"UCX_WARN_UNUSED_ENV_VARS", "n", false},

    /* From another user namespace, the kernel refuses a peer's segments through /proc, and its memory
     * altogether. */
    {"UCX_POSIX_USE_PROC_LINK", "n", true},
    {"UCX_TLS", "^cma", true},
};

bool host_has_rdma_device(void)
{
    DIR *devices = opendir("/sys/class/infiniband");
    if (!devices)
        return false;
    const struct dirent *entry = readdir(devices);
    while (entry && entry->d_name[0] == '.')
        entry = readdir(devices);
    bool has_any = entry;
    closedir(devices);
    return has_any;
}

/* The first user namespace maps every user to itself. */
static bool is_in_user_namespace(void)
{
    char line[128] = "";
    FILE *map = fopen("/proc/self/uid_map", "re");
    if (!map)
        return false;
    char *next = fgets(line, sizeof line, map) ? line : "";
    fclose(map);
    unsigned long count = 0;
    for (int field = 0; field < 3; field++)
        count = strtoul(next, &next, 10);
    return count != UINT32_MAX;
}

static const char *open_module(const char *folder, ucx_arrival *arrival, const struct ucx_module **module,
                               struct ucx_worker *worker)
{
    static char text[PATH_MAX + 128];
    snprintf(text, sizeof text, "%s/" UCX_MODULE_FILE, folder);
    if (access(text, F_OK) != 0)
        return "this Dunlin was built without UCX's headers";
    void *library = dlopen(text, RTLD_LAZY | RTLD_LOCAL);
    *module = library ? dlsym(library, UCX_MODULE_SYMBOL) : NULL;
    if (*module)
        return (*module)->open(arrival, worker);
    snprintf(text, sizeof text, "UCX cannot be loaded: %s", dlerror());
    return text;
}

const char *ucx_load(const char *folder, ucx_arrival *arrival, const struct ucx_module **module,
                     struct ucx_worker *worker)
{
    bool is_ours[LENGTH_OF(preferences)] = {0};
    bool is_contained = is_in_user_namespace();
    const char *failure = NULL;
    for (size_t index = 0; index < LENGTH_OF(preferences); index++) {
        const struct preference *preference = &preferences[index];
        is_ours[index] = !getenv(preference->name) && (is_contained || !preference->is_for_containers);
        if (is_ours[index] && setenv(preference->name, preference->value, false) != 0)
            failure = "out of memory for UCX's settings";
    }
    /* UCX starts a thread, which must not get the program's signals. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    if (!failure)
        failure = open_module(folder, arrival, module, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    for (size_t index = 0; index < LENGTH_OF(preferences); index++)
        if (is_ours[index])
            unsetenv(preferences[index].name);
    return failure;
}
