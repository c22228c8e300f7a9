#include "node/nearest_device.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

#include "os/affinity.h"
#include "os/kernel_file.h"

/* Where the sockets' CPUs alternate, a list names each one. */
enum { CPU_LIST_LIMIT = 4000, NODE_LIST_LIMIT = 1024, CPU_LIMIT = 8192 };

enum { DISTANCE_LOCAL = 0, DISTANCE_UNKNOWN = INT_MAX };

struct range {
    long first;
    long last;
};

/* Steps through a list such as "0-3,8,10-11". */
static bool list_next_range(char **rest, struct range *range)
{
    if (!isdigit((unsigned char)**rest))
        return false;
    range->first = range->last = strtol(*rest, rest, 10);
    if (**rest == '-')
        range->last = strtol(*rest + 1, rest, 10);
    *rest += **rest == ',';
    return true;
}

static bool may_run_on_any(const struct rank_location *rank, char *cpu_list)
{
    size_t bytes = rank->sets * sizeof *rank->cpus;
    for (struct range range; list_next_range(&cpu_list, &range);)
        for (long cpu = range.first; cpu <= minimum(range.last, CPU_LIMIT); cpu++)
            if (CPU_ISSET_S(cpu, bytes, rank->cpus))
                return true;
    return false;
}

static NEVER_INLINE bool is_local(const struct rank_location *rank, const char *folder)
{
    char cpus[CPU_LIST_LIMIT];
    return !folder || kernel_file_read(cpus, sizeof cpus, "%s/local_cpulist", folder) == 0 ||
           may_run_on_any(rank, cpus);
}

static NEVER_INLINE bool may_run_on_node(const struct rank_location *rank, long node)
{
    char cpus[CPU_LIST_LIMIT];
    kernel_file_read(cpus, sizeof cpus, "%s/node%ld/cpulist", rank->numa_folder, node);
    return may_run_on_any(rank, cpus);
}

/* A socket may be several NUMA nodes, of which only one has the card. The firmware's table of distances tells
 * them from those of other sockets. A row of it has a number for each node that is online. */
static NEVER_INLINE long numa_distance(const struct rank_location *rank, const char *folder)
{
    char number[16], nodes[NODE_LIST_LIMIT], row[NODE_LIST_LIMIT];
    if (kernel_file_read(number, sizeof number, "%s/numa_node", folder) == 0)
        return DISTANCE_UNKNOWN;
    kernel_file_read(row, sizeof row, "%s/node%ld/distance", rank->numa_folder, strtol(number, NULL, 10));
    kernel_file_read(nodes, sizeof nodes, "%s/online", rank->numa_folder);
    long least = DISTANCE_UNKNOWN;
    char *rest_of_nodes = nodes, *rest_of_row = row;
    for (struct range range; list_next_range(&rest_of_nodes, &range);)
        for (long node = range.first; node <= range.last; node++) {
            long distance = strtol(rest_of_row, &rest_of_row, 10);
            if (distance <= 0)
                return least;
            if (distance < least && may_run_on_node(rank, node))
                least = distance;
        }
    return least;
}

static long distance_to(const struct rank_location *rank, const char *folder)
{
    return is_local(rank, folder) ? DISTANCE_LOCAL : numa_distance(rank, folder);
}

static int greatest_common_divisor(int left, int right)
{
    return right == 0 ? left : greatest_common_divisor(right, left % right);
}

/* The ranks that choose among the same devices are either consecutive or, if the launcher dealt them out to
 * the sockets in turn, `groups` apart. With two sockets and two cards on each, the remainder alone would give
 * all even ranks one card. So the choice moves on by one whenever it would start to repeat. */
static int share_out(int local_rank, int choices, int groups)
{
    int common = greatest_common_divisor(choices, groups);
    int period = choices / common * groups;
    return (local_rank + local_rank / period % common) % choices;
}

int nearest_device_for(const struct rank_location *rank, const char *const folders[], int count)
{
    if (count <= 1)
        return 0;
    long least = distance_to(rank, folders[0]);
    int choices = 1;
    for (int index = 1; index < count; index++) {
        long distance = distance_to(rank, folders[index]);
        choices = distance < least ? 1 : choices + (distance == least);
        least = minimum(least, distance);
    }
    int to_skip = share_out(rank->local_rank, choices, count / choices);
    int index = 0;
    while (index < count - 1 && (distance_to(rank, folders[index]) != least || to_skip-- > 0))
        index++;
    return index;
}

int nearest_device(int local_rank, const char *const folders[], int count)
{
    /* Without CPUs, all devices are equally far. */
    cpu_set_t cpus[CPU_LIMIT / CPU_SETSIZE];
    int sets = affinity_get(cpus, LENGTH_OF(cpus)) ? LENGTH_OF(cpus) : 0;
    struct rank_location rank = {cpus, sets, local_rank, "/sys/devices/system/node"};
    return nearest_device_for(&rank, folders, count);
}
