/* Loads UCX's provider, and starts it with Dunlin's settings. */
#include "transport/ucx/ucx.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/compiler.h"
#include "transport/ucx/devices.h"

/* UCX reads these as it loads and starts. Each is set for that long, unless the user has set it. */
static const struct preference {
    const char *name;
    const char *value;
    enum { ALWAYS, IN_USER_NAMESPACE, UNLESS_NAMED, WITH_OWN_DEVICES, WITH_SOFT_ROCE, CONDITIONS } condition;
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

    /* Its module for sending from kernels would make a context on each GPU. */
    {"UCX_MODULES", "^gda", ALWAYS},

    /* Soft-RoCE may report several times that a closed queue pair has drained, and UCX then frees it twice.
     */
    {"UCX_IB_ASYNC_EVENTS", "n", WITH_SOFT_ROCE},

    /* With a blocking connect, it aborts if the peer dies just then, and stalls if the host is silent. */
    {"UCX_TCP_CONN_NB", "y", ALWAYS},

    /* A fragment of a message then takes one write. */
    {"UCX_TCP_TX_SEG_SIZE", "33k", ALWAYS},

    /* It would complain in the midst of the program's output. */
    {"UCX_LOG_FILE", "stderr", ALWAYS},

    /* Where it was not asked for, a device or a peer that it cannot use is no error: TCP does the work. */
    {"UCX_LOG_LEVEL", "fatal", UNLESS_NAMED},

    /* The launcher says when a peer is lost. UCX's datagrams are acknowledged by the peer's
     * process, so it would give up on one that is stopped, and its tcp knows nothing of the link timeout. */
    {"UCX_UD_TIMEOUT", "1000000m", ALWAYS},
    {"UCX_TCP_KEEPIDLE", "inf", ALWAYS},

    /* The list of devices comes from the kernel, and UCX may have no use for some. */
    {"UCX_WARN_INVALID_CONFIG", "n", WITH_OWN_DEVICES},

    /* Each release knows only some of these names. */
    {"UCX_WARN_UNUSED_ENV_VARS", "n", ALWAYS},

    /* From another user namespace, the kernel refuses a peer's segments through /proc, and its memory
     * altogether. System V's segments serve instead, and leave no file behind. */
    {"UCX_POSIX_USE_PROC_LINK", "n", IN_USER_NAMESPACE},
    {"UCX_TLS", "^cma,posix", IN_USER_NAMESPACE},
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

static bool has_soft_roce(const struct rdma_ports *ports)
{
    for (int index = 0; index < ports->count; index++)
        if (ports->items[index].is_software)
            return true;
    return false;
}

/* The last port of a range is kept for pings, as base/tcp_ports.c explains. */
static struct ucx_host describe_host(const struct rdma_ports *ports)
{
    struct ucx_host host = {.filter_devices = ucx_devices_filter,
                            .has_rdma_port = ports->count > 0,
                            .has_gpu = access("/dev/nvidiactl", F_OK) == 0};
    struct port_range range;
    if (settings_port_range(&range)) {
        host.first_tcp_port = range.first;
        host.tcp_ports = (int)maximum(range.last - range.first, 1);
    }
    return host;
}

static const char *open_with_preferences(const char *folder, const struct fabric_user *user,
                                         struct fabric_port *port, const struct ucx_module **module)
{
    const struct rdma_ports *ports = rdma_usable_ports();
    struct ucx_host host = describe_host(ports);
    bool is_ours[LENGTH_OF(preferences)] = {0};
    const bool holds[CONDITIONS] = {[ALWAYS] = true,
                                    [IN_USER_NAMESPACE] = is_in_user_namespace(),
                                    [UNLESS_NAMED] = !ucx_is_named(),
                                    [WITH_OWN_DEVICES] = settings.interfaces || !getenv("UCX_NET_DEVICES"),
                                    [WITH_SOFT_ROCE] = has_soft_roce(ports)};
    const char *failure = NULL;
    for (size_t index = 0; index < LENGTH_OF(preferences); index++) {
        const struct preference *preference = &preferences[index];
        is_ours[index] = !getenv(preference->name) && holds[preference->condition];
        if (is_ours[index] && setenv(preference->name, preference->value, false) != 0)
            failure = "out of memory for UCX's settings";
    }
    if (!failure && (*module = fabric_module_load(&ucx_library, folder, &failure)))
        failure = (*module)->open(&host, user, port);
    for (size_t index = 0; index < LENGTH_OF(preferences); index++)
        if (is_ours[index])
            unsetenv(preferences[index].name);
    return failure;
}

static const char *start(const char *folder, const struct fabric_user *user, struct fabric_port *port)
{
    const struct ucx_module *module = NULL;
    const char *failure = user->is_named ? NULL : rdma_obstacle();
    if (!failure)
        failure = open_with_preferences(folder, user, port, &module);
    if (failure)
        return failure;
    port->devices = rdma_ports_in_use(module);
    if (!user->is_named && !*port->devices)
        return "UCX can use none of the active RDMA ports; UCX_LOG_LEVEL=debug or ucx_info -d may say why";
    return NULL;
}

static enum fabric_fit fit(void)
{
    return host_lists_rdma_device() ? FIT_USUAL : FIT_NONE;
}

const struct fabric_library ucx_library = {"ucx", "UCX", TRANSPORT_UCX, fit, start};
