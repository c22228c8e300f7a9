#include "os/memory_limits.h"

#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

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

/* A capability counts only in the first user namespace, which maps all users. */
static bool may_pin_without_limit(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    char users[128];
    kernel_file_read(users, sizeof users, "/proc/self/uid_map");
    return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) &&
           (!users[0] || strstr(users, " 4294967295"));
}

int64_t memory_lock_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= INT64_MAX || may_pin_without_limit())
        return INT64_MAX;
    return (int64_t)limit.rlim_cur;
}

/* After a failure, the old limit holds. */
void memory_raise_lock_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}
