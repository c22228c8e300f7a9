#include "boot/cpus.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compiler.h"

enum { MASK_SETS = 16 }; /* room for 16,384 CPUs */

/* A file that cannot be read is empty. */
static void read_file(const char *folder, const char *name, char *text, size_t capacity)
{
    char path[PATH_MAX];
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path;
    int file = fits ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t length = file < 0 ? 0 : read(file, text, capacity - 1);
    text[maximum(length, 0)] = '\0';
    if (file >= 0)
        close(file);
}

static int quota_in_folder(const char *folder, bool is_version_2)
{
    char text[64];
    char *rest;
    read_file(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", text, sizeof text);
    int64_t quota = strtoll(text, &rest, 10);
    if (quota <= 0 || quota > INT64_MAX / 2 / PERCENT)
        return INT_MAX;
    if (!is_version_2)
        read_file(folder, "cpu.cfs_period_us", text, sizeof text);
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

int cpus_quota_percent(void)
{
    char text[8 * KIB];
    read_file("/proc/self", "cgroup", text, sizeof text);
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
    cpu_set_t mask[MASK_SETS];
    int allowed = sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 1;
    return (int)minimum(allowed, cpus_in_quota());
}
