/* nearest_device NUMA_FOLDER LOCAL_RANK CPUS DEVICE...: prints the position of the device that a rank gets.
 * CPUS are numbers with spaces between, or "own".
 *
 * sources: src/node/nearest_device.c
 */
#include "node/nearest_device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **arguments)
{
    enum { SETS = 2, FIRST_DEVICE = 4 };
    cpu_set_t cpus[SETS] = {0};
    struct rank_location rank = {cpus, SETS, (int)strtol(arguments[2], NULL, 10), arguments[1]};
    const char *const *folders = (const char *const *)arguments + FIRST_DEVICE;
    count -= FIRST_DEVICE;
    if (strcmp(arguments[3], "own") == 0)
        return printf("%d\n", nearest_device(rank.local_rank, folders, count)) < 0;
    for (char *rest = arguments[3]; *rest;) {
        long cpu = strtol(rest, &rest, 10);
        CPU_SET_S(cpu, sizeof cpus, cpus);
    }
    return printf("%d\n", nearest_device_for(&rank, folders, count)) < 0;
}
