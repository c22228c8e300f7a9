#include "os/memory_limits.h"

#include <stdlib.h>
#include <string.h>

#include "os/kernel_file.h"

/* The number after the label in a short file, or `otherwise`. */
static int64_t read_number(const char *path, const char *label, int64_t otherwise)
{
    char text[4 * KIB];
    kernel_file_read(text, sizeof text, "%s", path);
    const char *start = strstr(text, label);
    if (!start)
        return otherwise;
    char *end;
    int64_t number = strtoll(start + strlen(label), &end, 10);
    return end == start + strlen(label) ? otherwise : number;
}

/* A container sees its own control group at the root. */
int64_t memory_available(void)
{
    int64_t kibibytes = read_number("/proc/meminfo", "MemAvailable:", INT64_MAX / MIB) +
                        read_number("/proc/meminfo", "SwapFree:", 0);
    int64_t group_limit = minimum(read_number("/sys/fs/cgroup/memory.max", "", INT64_MAX),
                                  read_number("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", INT64_MAX));
    const char *version_2 = "/sys/fs/cgroup/memory.stat";
    const char *version_1 = "/sys/fs/cgroup/memory/memory.stat";
    int64_t group_use = read_number(version_2, "anon ", 0) + read_number(version_2, "\nshmem ", 0) +
                        read_number(version_1, "total_rss ", 0) + read_number(version_1, "total_shmem ", 0);
    return minimum(kibibytes * KIB, maximum(group_limit - group_use, 0));
}
