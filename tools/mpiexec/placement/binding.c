#include "mpiexec/placement/binding.h"

int binding_count_cpus(const struct cpu_mask *masks, int count)
{
    struct cpu_mask all = {0};
    for (int i = 0; i < count; i++)
        CPU_OR_S(sizeof all, all.sets, all.sets, masks[i].sets);
    return CPU_COUNT_S(sizeof all, all.sets);
}

/* A cross compiler may find hwloc.h, but not the part of it that belongs to one architecture. */
#if __has_include(<hwloc/autogen/config.h>)

#include <dlfcn.h>
#include <hwloc.h>

#define HWLOC(function) ((__typeof__(&hwloc_##function))find_function("hwloc_" #function))

struct objects {
    struct cpu_mask *masks;
    int count;
};

static void *library;
static hwloc_topology_t topology;

static void *find_function(const char *name)
{
    void *function = dlsym(library, name);
    if (!function)
        quit(STATUS_FAILURE, "the hwloc library has no %s", name);
    return function;
}

static char *load_topology(void)
{
    library = dlopen("libhwloc.so.15", RTLD_LAZY);
    if (!library)
        return format_text("binding needs hwloc 2: %s", dlerror());
    hwloc_topology_t loading;
    if (HWLOC(topology_init)(&loading) != 0 || HWLOC(topology_load)(loading) != 0)
        return format_text("hwloc cannot read this host's topology");
    topology = loading;
    return NULL;
}

/* Adds the object's allowed CPUs, if it has any that are also in `within`. */
static void add_object(struct objects *objects, hwloc_const_cpuset_t cpus, const struct cpu_mask *allowed,
                       const struct cpu_mask *within)
{
    struct cpu_mask mask = {0};
    bool is_within = false;
    __typeof__(&hwloc_bitmap_next) next = HWLOC(bitmap_next);
    for (int cpu = next(cpus, -1); cpu >= 0; cpu = next(cpus, cpu)) {
        if (CPU_ISSET_S(cpu, sizeof mask, allowed->sets))
            CPU_SET_S(cpu, sizeof mask, mask.sets);
        is_within |= CPU_ISSET_S(cpu, sizeof mask, within->sets);
    }
    if (!is_within)
        return;
    objects->masks = grow(objects->masks, objects->count, sizeof mask);
    objects->masks[objects->count++] = mask;
}

static struct objects find_objects(const char *level, const struct cpu_mask *allowed,
                                   const struct cpu_mask *within)
{
    struct objects objects = {0};
    hwloc_obj_type_t type;
    if (HWLOC(type_sscanf)(level, &type, NULL, 0) != 0)
        return objects;
    int depth = HWLOC(get_type_depth)(topology, type);
    for (hwloc_obj_t object = HWLOC(get_obj_by_depth)(topology, depth, 0); object;
         object = object->next_cousin)
        add_object(&objects, object->cpuset, allowed, within);
    return objects;
}

/* Ranks go round-robin to the objects of the mapping level. The ranks of one such object then take the
 * objects of the binding level within it in turn. */
static bool choose_one(const struct binding *binding, const struct objects *map,
                       const struct cpu_mask *allowed, int64_t position, struct cpu_mask *mask)
{
    int64_t group = position / binding->ranks_per_object;
    int64_t turn = group / map->count * binding->ranks_per_object + position % binding->ranks_per_object;
    struct objects parts = find_objects(binding->bind_level, allowed, &map->masks[group % map->count]);
    for (int i = 0; i < minimum(binding->width, parts.count); i++)
        CPU_OR_S(sizeof *mask, mask->sets, mask->sets,
                 parts.masks[(turn * binding->width + i) % parts.count].sets);
    free(parts.masks);
    return parts.count > 0;
}

char *binding_choose(const struct binding *binding, int first, int count, struct cpu_mask *masks)
{
    char *problem = topology ? NULL : load_topology();
    if (problem)
        return problem;
    struct cpu_mask allowed;
    require(sched_getaffinity(0, sizeof allowed, allowed.sets) == 0, "read the allowed CPUs");
    const char *map_level = binding->map_level ? binding->map_level : "machine";
    struct objects map = find_objects(map_level, &allowed, &allowed);
    const char *missing = map.count > 0 ? NULL : map_level;
    for (int i = 0; i < count && !missing; i++)
        if (!choose_one(binding, &map, &allowed, first + i, &masks[i]))
            missing = binding->bind_level;
    free(map.masks);
    return missing ? format_text("hwloc finds no %s among the allowed CPUs", missing) : NULL;
}

#else

char *binding_choose(const struct binding *binding, int first, int count, struct cpu_mask *masks)
{
    (void)first, (void)count, (void)masks;
    return format_text("binding to a %s needs a Dunlin that was built with hwloc's headers",
                       binding->bind_level);
}

#endif
