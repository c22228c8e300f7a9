#include "object/hardware_topology.h"

#include "os/large_stack.h"

#include <strings.h>

#define PREFIX "hwloc://"

static const struct {
    const char *name;
    const char *alias;
} levels[HARDWARE_LEVELS] = {
    {PREFIX "Machine", "node"}, {PREFIX "Package", "socket"}, {PREFIX "NUMANode", "numa"},
    {PREFIX "Die", "die"},      {PREFIX "L3Cache", "l3"},     {PREFIX "L2Cache", "l2"},
    {PREFIX "L1Cache", "l1"},   {PREFIX "Core", "core"},      {PREFIX "PU", "hwthread"},
};

/* A cross compiler may find hwloc.h, but not the part of it that belongs to one architecture. */
#if __has_include(<hwloc/autogen/config.h>)
#include <hwloc.h>
#endif

#if defined(HWLOC_API_VERSION) && HWLOC_API_VERSION >= 0x20100 && HWLOC_API_VERSION < 0x30000
#include <dlfcn.h>

#define HWLOC_FUNCTIONS(X)                                                                                   \
    X(topology_init)                                                                                         \
    X(topology_set_flags)                                                                                    \
    X(topology_load)                                                                                         \
    X(topology_destroy)                                                                                      \
    X(type_sscanf)                                                                                           \
    X(get_cpubind)                                                                                           \
    X(get_type_depth)                                                                                        \
    X(get_obj_by_depth)                                                                                      \
    X(bitmap_alloc)                                                                                          \
    X(bitmap_free)                                                                                           \
    X(bitmap_isincluded)

static struct {
    void *library;
#define DECLARE(name) __typeof__(hwloc_##name) *name;
    HWLOC_FUNCTIONS(DECLARE)
} hwloc;

static bool load_hwloc(void)
{
    if (!hwloc.library)
        hwloc.library = dlopen("libhwloc.so.15", RTLD_NOW | RTLD_LOCAL);
    bool is_whole = hwloc.library != NULL;
#define LOOK_UP(name) is_whole = is_whole && (*(void **)&hwloc.name = dlsym(hwloc.library, "hwloc_" #name));
    HWLOC_FUNCTIONS(LOOK_UP)
    return is_whole;
}

static int find_instance(hwloc_topology_t topology, hwloc_const_bitmap_t cpus, int level)
{
    hwloc_obj_type_t type;
    hwloc_obj_t object = NULL;
    if (hwloc.type_sscanf(levels[level].name + strlen(PREFIX), &type, NULL, 0) == 0)
        object = hwloc.get_obj_by_depth(topology, hwloc.get_type_depth(topology, type), 0);
    if (!object)
        return INSTANCE_ABSENT;
    while (object && !hwloc.bitmap_isincluded(cpus, object->cpuset))
        object = object->next_cousin;
    return object ? (int)object->logical_index : INSTANCE_SEVERAL;
}

/* Parts that a control group forbids are counted too, so that all processes of a host number them alike. */
static int locate_within_host(void *result)
{
    int *instances = result;
    hwloc_topology_t topology;
    if (!load_hwloc() || hwloc.topology_init(&topology) != 0)
        return 0;
    hwloc_bitmap_t cpus = hwloc.bitmap_alloc();
    if (cpus && hwloc.topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) == 0 &&
        hwloc.topology_load(topology) == 0 && hwloc.get_cpubind(topology, cpus, HWLOC_CPUBIND_PROCESS) == 0)
        for (int level = LEVEL_HOST + 1; level < HARDWARE_LEVELS; level++)
            instances[level] = find_instance(topology, cpus, level);
    hwloc.bitmap_free(cpus);
    hwloc.topology_destroy(topology);
    return 0;
}
#else
static int locate_within_host(void *result)
{
    (void)result;
    return 0;
}
#endif

void hardware_locate(int instances[HARDWARE_LEVELS])
{
    for (int level = 0; level < HARDWARE_LEVELS; level++)
        instances[level] = level == LEVEL_HOST ? 0 : INSTANCE_ABSENT;
    large_stack_call(locate_within_host, instances);
}

const char *hardware_level_name(int level)
{
    return levels[level].name;
}

int hardware_find_level(const char *name)
{
    if (strncasecmp(name, PREFIX, strlen(PREFIX)) == 0)
        name += strlen(PREFIX);
    for (int level = 0; level < HARDWARE_LEVELS; level++)
        if (strcasecmp(name, levels[level].name + strlen(PREFIX)) == 0 ||
            strcasecmp(name, levels[level].alias) == 0)
            return level;
    return -1;
}

int hardware_describe(struct info **info)
{
    int instances[HARDWARE_LEVELS];
    hardware_locate(instances);
    int error = info_create(info);
    for (int level = 0; level < HARDWARE_LEVELS && !error; level++)
        if (instances[level] != INSTANCE_ABSENT)
            error = info_set_boolean(*info, levels[level].name, instances[level] != INSTANCE_SEVERAL);
    return info_deliver(info, error);
}
