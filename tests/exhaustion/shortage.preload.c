/* Preloaded into a job, it counts the calls by which each process asks for a resource, and refuses some.
 *
 * SHORTAGE_COUNTS names a file that holds a struct call_counts, which shortages.py writes and reads.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <malloc.h>
#include <pthread.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define VISIBLE __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

enum role { MPIEXEC, AGENT, RANK_0, RANK_1, CHILD, ROLES };
enum resource { MEMORY, DESCRIPTORS, PROCESSES, RESOURCES };

struct call_counts {
    /* The calls from `first` to `last` are refused, counting from 1. */
    int64_t role;
    int64_t resource;
    int64_t first;
    int64_t last;
    _Atomic int64_t calls[ROLES][RESOURCES];
};

static struct call_counts *call_counts; /* NULL in a program that is no part of the job, such as a shell */
static enum role role;

static enum role role_of(const char *name, const char *argument)
{
    if (strcmp(name, "mpiexec") == 0)
        return strncmp(argument, "--agent", strlen("--agent")) == 0 ? AGENT : MPIEXEC;
    if (strcmp(name, "workload") != 0 && strcmp(name, "retry") != 0)
        return ROLES;
    const char *rank = getenv("PMI_RANK");
    return strcmp(argument, "child") == 0 ? CHILD : rank && strcmp(rank, "1") == 0 ? RANK_1 : RANK_0;
}

__attribute__((constructor)) static void open_call_counts(int count, char **words)
{
    role = role_of(program_invocation_short_name, count > 1 ? words[1] : "");
    const char *path = getenv("SHORTAGE_COUNTS");
    if (role == ROLES || !path)
        return;
    int file = open(path, O_RDWR);
    void *memory = mmap(NULL, sizeof *call_counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED)
        abort();
    close(file);
    call_counts = memory;
}

static bool refuses(enum resource resource)
{
    static const int causes[RESOURCES] = {ENOMEM, EMFILE, EAGAIN};
    if (!call_counts)
        return false;
    int64_t number = ++call_counts->calls[role][resource];
    if (role != call_counts->role || resource != call_counts->resource || number < call_counts->first ||
        number > call_counts->last)
        return false;
    errno = causes[resource];
    return true;
}

/* NOLINTBEGIN: these have libc's names and signatures. */
#define RATION(resource, refusal, type, name, parameters, arguments)                                         \
    VISIBLE type name parameters                                                                             \
    {                                                                                                        \
        return refuses(resource) ? (refusal) : REAL(name) arguments;                                         \
    }

/* dlsym may allocate, so these go to libc by their other names. */
#define RATION_HEAP(name, other_name, parameters, arguments)                                                 \
    void *other_name parameters;                                                                             \
    VISIBLE void *name parameters                                                                            \
    {                                                                                                        \
        return refuses(MEMORY) ? NULL : other_name arguments;                                                \
    }

/* clang-format off */
RATION_HEAP(malloc, __libc_malloc, (size_t size), (size))
RATION_HEAP(calloc, __libc_calloc, (size_t count, size_t size), (count, size))
RATION_HEAP(realloc, __libc_realloc, (void *old, size_t size), (old, size))
RATION_HEAP(aligned_alloc, __libc_memalign, (size_t alignment, size_t size), (alignment, size))
RATION(MEMORY, ENOMEM, int, posix_memalign, (void **result, size_t alignment, size_t size),
       (result, alignment, size))
RATION(MEMORY, MAP_FAILED, void *, mmap, (void *at, size_t size, int access, int flags, int file, off_t offset),
       (at, size, access, flags, file, offset))
RATION(MEMORY, -1, int, shmget, (key_t key, size_t size, int flags), (key, size, flags))
RATION(MEMORY, (void *)-1, void *, shmat, (int id, const void *at, int flags), (id, at, flags))

RATION(DESCRIPTORS, -1, int, socket, (int family, int type, int protocol), (family, type, protocol))
RATION(DESCRIPTORS, -1, int, socketpair, (int family, int type, int protocol, int ends[2]),
       (family, type, protocol, ends))
RATION(DESCRIPTORS, -1, int, accept4, (int listener, __SOCKADDR_ARG address, socklen_t *length, int flags),
       (listener, address, length, flags))
RATION(DESCRIPTORS, -1, int, pipe2, (int ends[2], int flags), (ends, flags))
RATION(DESCRIPTORS, -1, int, memfd_create, (const char *name, unsigned flags), (name, flags))
RATION(DESCRIPTORS, -1, int, eventfd, (unsigned count, int flags), (count, flags))
RATION(DESCRIPTORS, -1, int, epoll_create1, (int flags), (flags))
RATION(DESCRIPTORS, -1, int, signalfd, (int old, const sigset_t *signals, int flags), (old, signals, flags))
RATION(DESCRIPTORS, -1, int, timerfd_create, (int clock, int flags), (clock, flags))
RATION(DESCRIPTORS, -1, int, posix_openpt, (int flags), (flags))
RATION(DESCRIPTORS, -1, int, getifaddrs, (struct ifaddrs **list), (list))
RATION(DESCRIPTORS, NULL, FILE *, fopen, (const char *path, const char *mode), (path, mode))
RATION(DESCRIPTORS, NULL, DIR *, opendir, (const char *path), (path))

RATION(PROCESSES, EAGAIN, int, pthread_create,
       (pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument),
       (thread, attributes, run, argument))
RATION(PROCESSES, EAGAIN, int, posix_spawn,
       (pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
        const posix_spawnattr_t *attributes, char *const words[], char *const environment[]),
       (pid, path, actions, attributes, words, environment))
/* The child must find no frame of this function on the stack, so it is compiled to a tail call. */
RATION(PROCESSES, -1, pid_t, vfork, (void), ())
/* clang-format on */

VISIBLE pid_t fork(void)
{
    pid_t pid = refuses(PROCESSES) ? -1 : REAL(fork)();
    if (pid == 0 && role == MPIEXEC)
        role = AGENT;
    return pid;
}

VISIBLE int fallocate(int file, int mode, off_t offset, off_t length)
{
    return mode == 0 && refuses(MEMORY) ? -1 : REAL(fallocate)(file, mode, offset, length);
}

VISIBLE int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return refuses(DESCRIPTORS) ? -1 : REAL(open)(path, flags, mode);
}

VISIBLE int fcntl(int file, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    return command == F_DUPFD_CLOEXEC && refuses(DESCRIPTORS) ? -1 : REAL(fcntl)(file, command, argument);
}

/* NOLINTEND */
