#include "mpiexec/placement/topology.h"

const char *const level_names[LEVELS] = {"host",     "socket",   "NUMA node", "L3 cache",
                                         "L2 cache", "L1 cache", "core",      "hardware thread"};

static bool continues(const struct topology *topology, enum level level, int position)
{
    return position > 0 && position < topology->count &&
           topology->cpus[position].objects[level] == topology->cpus[position - 1].objects[level];
}

enum level topology_boundary(const struct topology *topology, int position)
{
    enum level level = LEVEL_HOST;
    while (level < LEVEL_HWTHREAD && continues(topology, level, position))
        level++;
    return level;
}

struct run topology_object_at(const struct topology *topology, enum level level, int position)
{
    struct run object = {position, position + 1};
    while (continues(topology, level, object.first))
        object.first--;
    while (continues(topology, level, object.end))
        object.end++;
    return object;
}

struct runs topology_objects(const struct topology *topology, enum level level, struct run within)
{
    struct runs objects = {0};
    for (struct run object = {.end = within.first}; object.end < within.end;) {
        object = topology_object_at(topology, level, object.end);
        if (topology->cpus[object.first].objects[level] == NO_OBJECT)
            continue;
        objects.items = grow(objects.items, objects.count, sizeof object);
        objects.items[objects.count++] = object;
    }
    return objects;
}

int topology_count(const struct topology *topology, enum level level)
{
    struct runs objects = topology_objects(topology, level, topology_whole(topology));
    free(objects.items);
    return objects.count;
}

void topology_add_to_mask(const struct topology *topology, struct run run, struct cpu_mask *mask)
{
    for (int position = run.first; position < run.end; position++)
        cpu_mask_add(mask, cpu_number(topology, position));
}

static int compare_cpus(const void *left, const void *right)
{
    const int *lefts = ((const struct cpu *)left)->objects;
    const int *rights = ((const struct cpu *)right)->objects;
    int level = LEVEL_HOST;
    while (level < LEVEL_HWTHREAD && lefts[level] == rights[level])
        level++;
    return lefts[level] - rights[level];
}

void topology_sort(struct topology *topology)
{
    qsort(topology->cpus, topology->count, sizeof *topology->cpus, compare_cpus);
}

struct topology topology_filter(const struct topology *topology, const struct cpu_mask *mask, bool keeps)
{
    struct topology part = {.cpus = allocate(topology->count, sizeof *part.cpus)};
    for (int position = 0; position < topology->count; position++)
        if (cpu_mask_has(mask, cpu_number(topology, position)) == keeps)
            part.cpus[part.count++] = topology->cpus[position];
    return part;
}

void topology_free(struct topology *topology)
{
    for (int i = 0; i < topology->gpu_count; i++)
        free(topology->gpus[i].name);
    free(topology->gpus);
    free(topology->cpus);
    *topology = (struct topology){0};
}

void put_topology(struct writer *writer, const struct topology *topology)
{
    put_number(writer, topology->count);
    for (int position = 0; position < topology->count; position++)
        for (int level = 0; level < LEVELS; level++)
            put_number(writer, topology->cpus[position].objects[level]);
    put_number(writer, topology->gpu_count);
    for (const struct gpu *gpu = topology->gpus; gpu < topology->gpus + topology->gpu_count; gpu++) {
        put_text(writer, gpu->name);
        put_number(writer, gpu->numa);
        put_number(writer, gpu->socket);
    }
}

struct topology get_topology(struct reader *reader)
{
    struct topology topology = {.count = get_number(reader, 1, CPU_LIMIT)};
    topology.cpus = allocate(topology.count, sizeof *topology.cpus);
    for (int position = 0; position < topology.count; position++) {
        for (int level = 0; level < LEVELS; level++) {
            bool is_cache = level >= LEVEL_L3 && level <= LEVEL_L1;
            topology.cpus[position].objects[level] =
                get_number(reader, is_cache ? NO_OBJECT : 0, CPU_LIMIT - 1);
        }
    }
    for (int count = get_number(reader, 0, CPU_LIMIT); count > 0 && !reader->failed; count--) {
        topology.gpus = grow(topology.gpus, topology.gpu_count, sizeof *topology.gpus);
        struct gpu *gpu = &topology.gpus[topology.gpu_count++];
        gpu->name = format_text("%s", get_text(reader));
        gpu->numa = get_number(reader, NO_OBJECT, CPU_LIMIT - 1);
        gpu->socket = get_number(reader, NO_OBJECT, CPU_LIMIT - 1);
    }
    return topology;
}
