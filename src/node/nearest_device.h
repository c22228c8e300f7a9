/* Which of a host's network cards a rank should use. */
#pragma once

#include <sched.h>

struct rank_location {
    const cpu_set_t *cpus; /* that it may run on */
    int sets;              /* the length of that array */
    int local_rank;
    const char *numa_folder; /* /sys/devices/system/node */
};

/* Returns the position of the device that is nearest to any of the rank's CPUs. Ranks share out the devices
 * that are equally near, so each rank of the host must pass the same list, of at least one.
 *
 * A folder is a PCI device's in sysfs, such as /sys/class/infiniband/mlx5_0/device or
 * /sys/bus/pci/devices/0000:3b:00.0. One that is NULL or missing, as with a virtual device, is near to all
 * CPUs. A card with two ports may be listed twice. */
int nearest_device_for(const struct rank_location *rank, const char *const folders[], int count);

/* The same for the CPUs of the calling thread. */
int nearest_device(int local_rank, const char *const folders[], int count);
