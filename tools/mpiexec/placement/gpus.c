#include "mpiexec/placement/gpus.h"

enum distance { SAME_NUMA_NODE, SAME_SOCKET, FAR };
enum { NO_GPU = -1 };

static enum distance distance_to(const struct topology *topology, const struct cpu_mask *mask,
                                 const struct gpu *gpu)
{
    enum distance distance = FAR;
    for (int position = 0; position < topology->count; position++) {
        const int *objects = topology->cpus[position].objects;
        if (!cpu_mask_has(mask, objects[LEVEL_HWTHREAD]))
            continue;
        if (objects[LEVEL_NUMA] == gpu->numa)
            return SAME_NUMA_NODE;
        if (objects[LEVEL_SOCKET] == gpu->socket)
            distance = SAME_SOCKET;
    }
    return distance;
}

/* The GPU with the fewest ranks among those within a distance, if it has room. */
static int find_gpu(const struct topology *topology, const struct cpu_mask *mask, enum distance distance,
                    const int *loads, int load_limit)
{
    int best = NO_GPU;
    for (int gpu = 0; gpu < topology->gpu_count; gpu++)
        if (loads[gpu] < (best == NO_GPU ? load_limit : loads[best]) &&
            distance_to(topology, mask, &topology->gpus[gpu]) <= distance)
            best = gpu;
    return best;
}

static void fill_gpus(const struct topology *topology, const struct cpu_mask *masks, int ranks, int *gpus,
                      int *loads, int load_limit)
{
    for (enum distance distance = SAME_NUMA_NODE; distance <= FAR; distance++) {
        for (int rank = 0; rank < ranks; rank++) {
            if (gpus[rank] != NO_GPU)
                continue;
            gpus[rank] = find_gpu(topology, &masks[rank], distance, loads, load_limit);
            if (gpus[rank] != NO_GPU)
                loads[gpus[rank]]++;
        }
    }
}

void gpus_choose_nearest(const struct topology *topology, const struct cpu_mask *masks, int ranks,
                         int earlier_ranks, int *gpus)
{
    int *loads = allocate(topology->gpu_count, sizeof *loads);
    for (int rank = 0; rank < earlier_ranks; rank++)
        loads[rank % topology->gpu_count]++;
    int even_load = (earlier_ranks + ranks) / topology->gpu_count;
    for (int rank = 0; rank < ranks; rank++)
        gpus[rank] = NO_GPU;
    fill_gpus(topology, masks, ranks, gpus, loads, even_load);
    fill_gpus(topology, masks, ranks, gpus, loads, even_load + 1);
    free(loads);
}
