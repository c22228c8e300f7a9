#include "mpiexec/allocation/slurm_gpus.h"

#include <ctype.h>
#include <unistd.h>

#include "mpiexec/allocation/allocation.h"

/* A set of GPUs is a mask of places in the list of those that the agent sees. */
enum { GPU_LIMIT = 64 };
#define ALL_GPUS UINT64_MAX

#define AMD_DEVICES "ROCR_VISIBLE_DEVICES"
#define AMD_DRIVER "/dev/kfd"

static const char *const device_variables[] = {AMD_DEVICES, "CUDA_VISIBLE_DEVICES", "ZE_AFFINITY_MASK",
                                               "GPU_DEVICE_ORDINAL"};

int slurm_gpus_count(const char *request)
{
    if (!request)
        return 0;
    const char *end = request + strcspn(request, ",");
    const char *number = end;
    while (number > request && isdigit((unsigned char)number[-1]))
        number--;
    bool is_type_alone = number == end || (number > request && !strchr(":=", number[-1]));
    return is_type_alone ? 1 : (int)minimum(strtol(number, NULL, 10), RANK_LIMIT);
}

const char *slurm_gpus_in_resources(const char *resources)
{
    for (const char *next = resources; next && (next = strstr(next, "gpu")); next++)
        if (next > resources && strchr("/:", next[-1]) && next[3] && strchr(":=", next[3]))
            return next + strlen("gpu:");
    return NULL;
}

static const char *after(const char *text, const char *prefix)
{
    return starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}

/* Ranks that outnumber the job's tasks go round the GPUs again. */
static uint64_t consecutive(int64_t first, int width, int count)
{
    uint64_t set = 0;
    for (int i = 0; i < width && i < count; i++)
        set |= UINT64_C(1) << (first + i) % count;
    return set;
}

/* The slot's entry in a list such as "0,1*2,0x3", which is used again from its start if it is too short. */
static uint64_t entry_for(const char *list, int slot, int base)
{
    for (const char *next = list;;) {
        char *end;
        uint64_t value = strtoull(next, &end, starts_with(next, "0x") ? 16 : base);
        int64_t repeats = *end == '*' ? strtol(end + 1, &end, 10) : 1;
        if (maximum(repeats, 1) > slot)
            return value;
        slot -= (int)maximum(repeats, 1);
        next = *end == ',' ? end + 1 : list;
    }
}

/* Takes a value of --gpu-bind. "none" and "closest" leave a rank all GPUs. */
static uint64_t follow_binding(const char *binding, int slot, int count)
{
    const char *rest = after(binding, "verbose,");
    binding = rest ? rest : binding;
    if ((rest = after(binding, "per_task:")))
        return consecutive((int64_t)slot * slurm_gpus_count(rest), slurm_gpus_count(rest), count);
    if ((rest = after(binding, "single:")))
        return consecutive(slot / maximum(slurm_gpus_count(rest), 1), 1, count);
    if ((rest = after(binding, "map_gpu:")) || (rest = after(binding, "map:")))
        return consecutive((int64_t)(entry_for(rest, slot, 10) % GPU_LIMIT), 1, count);
    if ((rest = after(binding, "mask_gpu:")) || (rest = after(binding, "mask:")))
        return entry_for(rest, slot, 16);
    return ALL_GPUS;
}

/* The job's binding, or the one that its other options imply. From malloc, or NULL. */
static char *find_binding(void)
{
    const char *binding = allocation_variable("SLURM_GPU_BIND");
    if (!binding)
        binding = slurm_gpus_in_resources(allocation_variable("SLURM_TRES_BIND"));
    if (binding && strcmp(binding, "verbose") != 0)
        return format_text("%.*s", (int)strcspn(binding, "+"), binding);
    const char *per_task = allocation_variable("SLURM_GPUS_PER_TASK");
    if (per_task || (per_task = slurm_gpus_in_resources(allocation_variable("SLURM_TRES_PER_TASK"))))
        return format_text("per_task:%s", per_task);
    const char *tasks = allocation_variable("SLURM_NTASKS_PER_GPU");
    return tasks ? format_text("single:%s", tasks) : NULL;
}

static struct words split_devices(const char *list)
{
    struct words devices = {0};
    while (list && *list && devices.count < GPU_LIMIT) {
        size_t length = strcspn(list, ",");
        words_take(&devices, format_text("%.*s", (int)length, list));
        list += length + (list[length] == ',');
    }
    return devices;
}

static void set_devices(struct words *variables, const char *name, const struct words *devices, uint64_t set,
                        bool renumbers)
{
    char *list;
    FILE *text = text_open(&list);
    for (int i = 0, taken = 0; i < devices->count; i++) {
        if (!(set >> i & 1))
            continue;
        fputs(taken ? "," : "", text);
        if (renumbers)
            fprintf(text, "%d", taken);
        else
            fputs(devices->items[i], text);
        taken++;
    }
    text_close(text);
    words_set(variables, name, list);
    free(list);
}

/* AMD's runtime applies the other variables to the devices that its own has left. */
void slurm_gpus_bind(struct words *variables, int slot)
{
    char *binding = find_binding();
    bool is_amd = binding && allocation_variable(AMD_DEVICES) && access(AMD_DRIVER, F_OK) == 0;
    for (size_t i = 0; binding && i < LENGTH_OF(device_variables); i++) {
        const char *name = device_variables[i];
        struct words devices = split_devices(getenv(name));
        if (devices.count > 0)
            set_devices(variables, name, &devices, follow_binding(binding, slot, devices.count),
                        is_amd && strcmp(name, AMD_DEVICES) != 0);
        words_free(&devices);
    }
    free(binding);
}
