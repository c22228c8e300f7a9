#include "os/cpu_limits.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/kernel_file.h"

/* Version 2 has the quota and its period in one file, and version 1 has a file for each. */
static int quota_in_folder(const char *folder, bool is_version_2)
{
    char text[64];
    char *rest;
    kernel_file_read(text, sizeof text, "%s/%s", folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us");
    int64_t quota = strtoll(text, &rest, 10);
    if (quota <= 0 || quota > INT64_MAX / 2 / PERCENT)
        return INT_MAX;
    if (!is_version_2)
        kernel_file_read(text, sizeof text, "%s/cpu.cfs_period_us", folder);
    int64_t period = strtoll(is_version_2 ? rest : text, NULL, 10);
    return period > 0 ? (int)minimum(round_up(quota * PERCENT, period) / period, INT_MAX) : INT_MAX;
}

/* Every ancestor's quota binds too. In a container the mount's root may be the group itself. */
static int quota_of_group(const char *group, bool is_version_2)
{
    const char *mount = is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", mount, strcmp(group, "/") == 0 ? "" : group);
    int least = quota_in_folder(folder, is_version_2);
    for (char *slash; (slash = strrchr(folder + strlen(mount), '/'));) {
        *slash = '\0';
        least = (int)minimum(least, quota_in_folder(folder, is_version_2));
    }
    return least;
}

static bool names_cpu_controller(char *controllers)
{
    for (char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

/* Each line is "NUMBER:CONTROLLERS:GROUP". That of version 2 has no controllers, and yields to version 1. */
int cpus_quota_percent(void)
{
    static char text[8 * KIB]; /* too long for the stack of a small thread */
    kernel_file_read(text, sizeof text, "/proc/self/cgroup");
    const char *unified_group = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (line && !*controllers)
            unified_group = line;
        else if (line && names_cpu_controller(controllers))
            return quota_of_group(line, false);
    }
    return unified_group ? quota_of_group(unified_group, true) : INT_MAX;
}

int cpus_in_quota(void)
{
    return (int)(round_up(cpus_quota_percent(), PERCENT) / PERCENT);
}

int cpus_available(void)
{
    cpu_set_t mask[CPU_MASK_SETS];
    int allowed = sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 1;
    return (int)minimum(allowed, cpus_in_quota());
}
