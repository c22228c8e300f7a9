/* The doctor's checks of the host: single copy, CPUs, descriptors and network interfaces. */
#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/settings.h"
#include "doctor/doctor.h"
#include "os/cpu_limits.h"

enum { FEW_DESCRIPTORS = 4096, YAMA_ADMINISTRATORS_ONLY = '2' };

static bool is_yama_strict(void)
{
    FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    int scope = file ? getc(file) : EOF;
    if (file)
        fclose(file);
    return scope >= YAMA_ADMINISTRATORS_ONLY;
}

static const char *explain_refusal(int cause)
{
    if (cause == ESRCH || cause == EFAULT)
        return "the ranks are in different PID namespaces";
    if (cause == EPERM && is_yama_strict())
        return "kernel.yama.ptrace_scope is above 1";
    if (prctl(PR_GET_SECCOMP) > 0)
        return "a seccomp filter forbids process_vm_readv; in Docker, add --cap-add SYS_PTRACE";
    return cause == ENOSYS ? "this kernel has no process_vm_readv"
                           : "the kernel does not let ranks trace each other";
}

void examine_single_copy(const struct sample *sample)
{
    static const char cost[] = "long messages are copied twice, and need their sender to be inside MPI";
    double value = 0;
    bool is_read = process_vm_readv(sample->pid, &(struct iovec){&value, sizeof value}, 1,
                                    &(struct iovec){sample->address, sizeof value}, 1, 0) == sizeof value;
    int cause = is_read ? ESRCH : errno;
    if (settings.single_copy == SINGLE_COPY_OFF)
        report(VERDICT_SLOW, "single copy", "is turned off by DUNLIN_SINGLE_COPY, so %s", cost);
    else if (is_read && value == sample->value)
        report(VERDICT_OK, "single copy", "works: one rank read another's memory");
    else
        report(VERDICT_SLOW, "single copy", "is refused, so %s: %s", cost, explain_refusal(cause));
}

void examine_cpus(void)
{
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    int available = cpus_available();
    double quota = (double)cpus_quota_percent() / PERCENT;
    if (quota <= available && quota < (double)online)
        report(
            VERDICT_SLOW, "CPUs",
            "the cgroup's CPU quota allows the time of %g of the %ld, so ranks that need more are stopped in "
            "between",
            quota, online);
    else if (available < online)
        report(VERDICT_SLOW, "CPUs",
               "the affinity mask allows %d of the %ld, so more ranks than that take turns", available,
               online);
    else
        report(VERDICT_OK, "CPUs", "all %ld may be used, and no quota limits them", online);
}

void examine_descriptors(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    unsigned long long most = limit.rlim_max;
    if (most >= FEW_DESCRIPTORS)
        report(VERDICT_OK, "descriptors", "a process may have %llu, and Dunlin raises its own limit to that",
               most);
    else
        report(VERDICT_SLOW, "descriptors",
               "a process may have only %llu, which limits the ranks on this host and their peers on others; "
               "raise ulimit -Hn",
               most);
}

/* NULL for an address that cannot lead to another host. */
static const void *outward_address(const struct ifaddrs *entry)
{
    if (!entry->ifa_addr || !(entry->ifa_flags & IFF_UP) || entry->ifa_flags & IFF_LOOPBACK)
        return NULL;
    if (entry->ifa_addr->sa_family == AF_INET)
        return &((const struct sockaddr_in *)entry->ifa_addr)->sin_addr;
    const struct in6_addr *address = &((const struct sockaddr_in6 *)entry->ifa_addr)->sin6_addr;
    return entry->ifa_addr->sa_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(address) ? address : NULL;
}

void examine_interfaces(void)
{
    struct ifaddrs *entries = NULL;
    char list[KIB] = "";
    if (getifaddrs(&entries) != 0) {
        report(VERDICT_ABSENT, "network", "its interfaces cannot be listed: %s", strerror(errno));
        return;
    }
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        const void *address = outward_address(entry);
        char text[INET6_ADDRSTRLEN];
        size_t length = strlen(list);
        if (address && inet_ntop(entry->ifa_addr->sa_family, address, text, sizeof text))
            snprintf(list + length, sizeof list - length, "%s%s %s", length ? ", " : "", entry->ifa_name,
                     text);
    }
    freeifaddrs(entries);
    if (list[0])
        report(VERDICT_OK, "network", "%s", list);
    else
        report(VERDICT_ABSENT, "network", "no interface leads to another host; jobs on this one need none");
}
