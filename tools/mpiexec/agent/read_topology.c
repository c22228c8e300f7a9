#include "mpiexec/agent/read_topology.h"

#include <glob.h>
#include <unistd.h>

#include "os/kernel_file.h"

#define CPU_FOLDER "/sys/devices/system/cpu/cpu%d/"
#define NODE_FOLDER "/sys/devices/system/node/"
#define GPU_FOLDER "/proc/driver/nvidia/gpus/"

enum { CACHE_INDEXES = 8, UUID_LIMIT = 64 };

/* Where the sockets' CPUs alternate, a list names each one. */
static char text[4 * CPU_LIMIT];

static int first_listed(void)
{
    int cpu = (int)strtol(text, NULL, 10);
    return text[0] >= '0' && text[0] <= '9' && cpu >= 0 && cpu < CPU_LIMIT ? cpu : NO_OBJECT;
}

static void read_socket(int cpu)
{
    kernel_file_read(text, sizeof text, CPU_FOLDER "topology/core_siblings_list", cpu);
}

/* A level's cache for data comes before that for instructions, and no level has an index below its own less
 * one. */
static void read_cache(int cpu, int cache_level)
{
    for (int index = cache_level - 1; index < CACHE_INDEXES; index++) {
        kernel_file_read(text, sizeof text, CPU_FOLDER "cache/index%d/level", cpu, index);
        if (first_listed() == cache_level) {
            kernel_file_read(text, sizeof text, CPU_FOLDER "cache/index%d/shared_cpu_list", cpu, index);
            return;
        }
    }
}

/* Records the object whose CPUs `text` lists. */
static void add_object(struct topology *topology, enum level level)
{
    struct cpu_mask members = {0};
    const char *list = text;
    if (!cpu_mask_read(&members, &list))
        return;
    int object = first_listed();
    for (int position = 0; position < topology->count; position++)
        if (cpu_mask_has(&members, cpu_number(topology, position)))
            topology->cpus[position].objects[level] = object;
}

static void read_numa_nodes(struct topology *topology)
{
    struct cpu_mask nodes = {0};
    const char *list = text;
    kernel_file_read(text, sizeof text, NODE_FOLDER "online");
    int left = cpu_mask_read(&nodes, &list) ? cpu_mask_count(&nodes) : 0;
    for (int node = 0; left > 0; node++) {
        if (cpu_mask_has(&nodes, node)) {
            kernel_file_read(text, sizeof text, NODE_FOLDER "node%d/cpulist", node);
            add_object(topology, LEVEL_NUMA);
            left--;
        }
    }
}

/* A level that one CPU lacks is taken to be missing from the rest. */
static void read_objects(struct topology *topology, enum level level)
{
    for (int position = 0; position < topology->count; position++) {
        int cpu = cpu_number(topology, position);
        if (topology->cpus[position].objects[level] != NO_OBJECT)
            continue;
        if (level == LEVEL_SOCKET)
            read_socket(cpu);
        else if (level == LEVEL_CORE)
            kernel_file_read(text, sizeof text, CPU_FOLDER "topology/thread_siblings_list", cpu);
        else
            read_cache(cpu, LEVEL_CORE - (int)level);
        add_object(topology, level);
        if (topology->cpus[position].objects[level] == NO_OBJECT)
            return;
    }
}

static void fill_gaps(struct topology *topology)
{
    for (struct cpu *cpu = topology->cpus; cpu < topology->cpus + topology->count; cpu++) {
        cpu->objects[LEVEL_SOCKET] = (int)maximum(cpu->objects[LEVEL_SOCKET], 0);
        cpu->objects[LEVEL_NUMA] = (int)maximum(cpu->objects[LEVEL_NUMA], 0);
        if (cpu->objects[LEVEL_CORE] == NO_OBJECT)
            cpu->objects[LEVEL_CORE] = cpu->objects[LEVEL_HWTHREAD];
    }
}

/* Whether an even division gives each share whole objects of a level. */
static bool divides_evenly(const struct topology *topology, enum level level, int shares)
{
    struct runs objects = topology_objects(topology, level, topology_whole(topology));
    bool is_even = objects.count > 0 && objects.count % shares == 0;
    for (int i = 0; i < objects.count; i++)
        is_even &= (objects.items[i].end - objects.items[i].first) * objects.count == topology->count;
    free(objects.items);
    return is_even;
}

static struct topology read_allowed_cpus(bool *is_whole_host)
{
    struct cpu_mask allowed;
    require(sched_getaffinity(0, sizeof allowed, allowed.sets) == 0, "read the allowed CPUs");
    int count = cpu_mask_count(&allowed);
    struct topology topology = {.cpus = allocate(count, sizeof *topology.cpus)};
    for (int number = 0; topology.count < count; number++) {
        if (!cpu_mask_has(&allowed, number))
            continue;
        struct cpu *cpu = &topology.cpus[topology.count++];
        for (int level = LEVEL_SOCKET; level < LEVEL_HWTHREAD; level++)
            cpu->objects[level] = NO_OBJECT;
        cpu->objects[LEVEL_HWTHREAD] = number;
    }
    *is_whole_host = count == sysconf(_SC_NPROCESSORS_ONLN);
    return topology;
}

/* Only on a whole host do as many CPUs mean as many cores. */
struct topology read_topology(int shares)
{
    bool is_whole_host;
    struct topology topology = read_allowed_cpus(&is_whole_host);
    for (enum level level = LEVEL_SOCKET; level < LEVEL_HWTHREAD; level++) {
        if (level == LEVEL_NUMA)
            read_numa_nodes(&topology);
        else if (!shares || (level != LEVEL_L2 && level != LEVEL_L1))
            read_objects(&topology, level);
        if (!shares || !is_whole_host || level > LEVEL_L3)
            continue;
        topology_sort(&topology);
        if (divides_evenly(&topology, level, shares))
            break;
    }
    fill_gaps(&topology);
    topology_sort(&topology);
    return topology;
}

/* The value in a line "LABEL: VALUE" of `text`. */
static void find_value(const char *label, char value[UUID_LIMIT])
{
    const char *line = strstr(text, label);
    if (!line || sscanf(line + strlen(label), "%63s", value) != 1)
        value[0] = '\0';
}

/* A cgroup or a container may withhold a GPU that the driver lists, and CUDA then gives it no number. Its
 * name here is its UUID. */
static void add_if_usable(struct topology *found, const char *bus_id)
{
    char minor[UUID_LIMIT];
    char uuid[UUID_LIMIT];
    kernel_file_read(text, sizeof text, GPU_FOLDER "%s/information", bus_id);
    find_value("Device Minor:", minor);
    find_value("GPU UUID:", uuid);
    char *device = format_text("/dev/nvidia%s", minor);
    bool is_usable = access(device, R_OK | W_OK) == 0;
    free(device);
    if (!is_usable)
        return;
    found->gpus = grow(found->gpus, found->gpu_count, sizeof *found->gpus);
    struct gpu *gpu = &found->gpus[found->gpu_count++];
    gpu->name = format_text("%s", uuid);
    kernel_file_read(text, sizeof text, "/sys/bus/pci/devices/%s/local_cpulist", bus_id);
    gpu->numa = first_listed();
    read_socket(gpu->numa);
    gpu->socket = first_listed();
}

/* A name is a number or the start of a UUID. Any other, such as a MIG instance's, has no known place. */
static void add_gpu(struct topology *topology, const struct topology *found, const char *name)
{
    struct gpu gpu = {.numa = NO_OBJECT, .socket = NO_OBJECT};
    int number = -1;
    parse_integer(name, 0, CPU_LIMIT, &number);
    for (int i = 0; i < found->gpu_count; i++)
        if (i == number || starts_with(found->gpus[i].name, name))
            gpu = found->gpus[i];
    gpu.name = format_text("%s", name);
    topology->gpus = grow(topology->gpus, topology->gpu_count, sizeof gpu);
    topology->gpus[topology->gpu_count++] = gpu;
}

void read_gpus(struct topology *topology, const char *visible)
{
    struct topology found = {0};
    glob_t folders;
    if (glob(GPU_FOLDER "*", 0, NULL, &folders) == 0) {
        for (size_t i = 0; i < folders.gl_pathc; i++)
            add_if_usable(&found, folders.gl_pathv[i] + strlen(GPU_FOLDER));
        globfree(&folders);
    }
    for (int i = 0; !visible && i < found.gpu_count; i++) {
        snprintf(text, sizeof text, "%d", i);
        add_gpu(topology, &found, text);
    }
    /* As in CUDA, the list ends at a negative number. */
    char *names = copy_unless_empty(visible);
    for (char *rest = names, *name; (name = strsep(&rest, ",")) && *name && *name != '-';)
        add_gpu(topology, &found, name);
    free(names);
    topology_free(&found);
}
