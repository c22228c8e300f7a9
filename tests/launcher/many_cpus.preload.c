/* Lets processes bind to the CPUs of a synthetic machine, which sysfs shows but the kernel does not have.
 *
 * A process's affinity is a file of CPU numbers, named by its pid, which a fork inherits. Without one it may
 * use all CPUs.
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

enum { TEXT_LIMIT = 8192 };

static const char *file_of(pid_t pid, char path[64])
{
    snprintf(path, 64, "/run/rig/affinity/%d", pid ? pid : getpid());
    return path;
}

EXPORT int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *mask)
{
    char path[64];
    char text[TEXT_LIMIT] = "";
    CPU_ZERO_S(size, mask);
    int file = open(file_of(pid, path), O_RDONLY);
    if (file < 0) {
        for (int cpu = get_nprocs() - 1; cpu >= 0; cpu--)
            CPU_SET_S(cpu, size, mask);
        return 0;
    }
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    for (char *rest = text; *rest;) {
        long cpu = strtol(rest, &rest, 10);
        CPU_SET_S(cpu, size, mask);
    }
    return length > 0 ? 0 : -1;
}

EXPORT int sched_setaffinity(pid_t pid, size_t size, const cpu_set_t *mask)
{
    char path[64];
    char text[TEXT_LIMIT];
    int length = 0;
    for (int cpu = 0, count = get_nprocs(); cpu < count; cpu++)
        if (CPU_ISSET_S(cpu, size, mask))
            length += snprintf(text + length, sizeof text - length, " %d", cpu);
    errno = EINVAL;
    if (length == 0)
        return -1;
    unlink(file_of(pid, path));
    int file = open(path, O_WRONLY | O_CREAT, 0600);
    return file >= 0 && write(file, text, length) == length ? close(file) : -1;
}

/* Launchers use these on their only thread. */
EXPORT int pthread_getaffinity_np(pthread_t thread, size_t size, cpu_set_t *mask)
{
    (void)thread;
    return sched_getaffinity(0, size, mask) == 0 ? 0 : errno;
}

EXPORT int pthread_setaffinity_np(pthread_t thread, size_t size, const cpu_set_t *mask)
{
    (void)thread;
    return sched_setaffinity(0, size, mask) == 0 ? 0 : errno;
}

static void inherit(void)
{
    char parent[64];
    char own[64];
    unlink(file_of(0, own));
    if (link(file_of(getppid(), parent), own) != 0 && errno != ENOENT)
        abort();
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(NULL, NULL, inherit);
}
