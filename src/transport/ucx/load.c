#include "transport/ucx/load.h"

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/compiler.h"
#include "transport/ucx/devices.h"

/* UCX reads these as it loads and starts. Each is set for that long, unless the user has set it. */
static const struct preference {
    const char *name;
    const char *value;
    enum { ALWAYS, IN_USER_NAMESPACE, UNLESS_NAMED, WITH_INTERFACES, CONDITIONS } condition;
} preferences[] = {
    /* It would take over the program's handlers of these signals. */
    {"UCX_ERROR_SIGNALS", "", ALWAYS},
    {"UCX_DEBUG_SIGNO", "0", ALWAYS},

    /* Its hooks patch libc's code, which is not safe this late, when other threads may be running it. Without
     * them it cannot know when memory is unmapped, so it must cache nothing by address. */
    {"UCX_MEM_EVENTS", "n", ALWAYS},
    {"UCX_MEM_MMAP_HOOK_MODE", "none", ALWAYS},
    {"UCX_MEM_MALLOC_HOOKS", "n", ALWAYS},
    {"UCX_MEM_MALLOC_RELOC", "n", ALWAYS},
    {"UCX_MEMTYPE_CACHE", "n", ALWAYS},
    {"UCX_RCACHE_ENABLE", "n", ALWAYS},
    {"UCX_IB_REG_METHODS", "odp,direct", ALWAYS},

    /* It would complain in the midst of the program's output. */
    {"UCX_LOG_FILE", "stderr", ALWAYS},

    /* Where it was not asked for, a device or a peer that it cannot use is no error: TCP does the work. */
    {"UCX_LOG_LEVEL", "fatal", UNLESS_NAMED},

    /* The TCP connection beside it says when a peer is lost. UCX's datagrams are acknowledged by the peer's
     * process, so it would give up on one that is stopped, and its tcp knows nothing of the link timeout. */
    {"UCX_UD_TIMEOUT", "1000000m", ALWAYS},
    {"UCX_TCP_KEEPIDLE", "inf", ALWAYS},

    /* The list of devices comes from the kernel, and UCX may have no use for some. */
    {"UCX_WARN_INVALID_CONFIG", "n", WITH_INTERFACES},

    /* Each release knows only some of these names. */
    {"UCX_WARN_UNUSED_ENV_VARS", "n", ALWAYS},

    /* From another user namespace, the kernel refuses a peer's segments through /proc, and its memory
     * altogether. */
    {"UCX_POSIX_USE_PROC_LINK", "n", IN_USER_NAMESPACE},
    {"UCX_TLS", "^cma", IN_USER_NAMESPACE},
};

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
        return (*module)->open(ucx_devices_filter, arrival, worker);
    snprintf(text, sizeof text, "UCX cannot be loaded: %s", dlerror());
    return text;
}

static const char *open_with_preferences(const char *folder, ucx_arrival *arrival,
                                         const struct ucx_module **module, struct ucx_worker *worker)
{
    bool is_ours[LENGTH_OF(preferences)] = {0};
    const bool holds[CONDITIONS] = {[ALWAYS] = true,
                                    [IN_USER_NAMESPACE] = is_in_user_namespace(),
                                    [UNLESS_NAMED] = !ucx_is_named(),
                                    [WITH_INTERFACES] = settings.interfaces};
    const char *failure = NULL;
    for (size_t index = 0; index < LENGTH_OF(preferences); index++) {
        const struct preference *preference = &preferences[index];
        is_ours[index] = !getenv(preference->name) && holds[preference->condition];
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

const char *ucx_load(const char *folder, ucx_arrival *arrival, const struct ucx_module **module,
                     struct ucx_worker *worker)
{
    if (!settings_allow_transport("ucx"))
        return "DUNLIN_TRANSPORTS leaves out ucx";
    const char *failure = ucx_is_named() ? NULL : rdma_obstacle();
    if (!failure)
        failure = open_with_preferences(folder, arrival, module, worker);
    if (!failure && !ucx_is_named() && !*rdma_ports_in_use(*module))
        return "UCX can use none of the active RDMA ports; UCX_LOG_LEVEL=debug or ucx_info -d may say why";
    return failure;
}
