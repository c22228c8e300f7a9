/* The registration cache, with a provider that really holds pages. The arguments name the steps to take.
 *
 * internals: this program is linked with the library's objects.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../gpu/device.h"
#include "pinning_provider.h"

/* These follow check.h, which has a macro of the same name as theirs. */
#include "memory/gpu.h"
#include "os/kernel_file.h"
#include "os/userfaultfd.h"

enum { PAGE = 4096, LENGTH = 8 * PAGE, LAST = LENGTH - PAGE, NOBODY = 65534 };
enum { WRITABLE = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

/* Newer than the oldest headers. */
enum { REMAP_DONTUNMAP = 4, USER_MODE_ONLY = 1 };

static char *map_at(char *address, size_t length, int flags, int file)
{
    char *mapped = mmap(address, length, WRITABLE, flags | (address ? MAP_FIXED : 0), file, 0);
    CHECK(mapped != MAP_FAILED);
    return mapped;
}

/* A mapping of its own, with free addresses on neither side. */
static char *map_apart(size_t length)
{
    char *reserved = mmap(NULL, length + 2L * PAGE, PROT_NONE, ANONYMOUS, -1, 0);
    CHECK(reserved != MAP_FAILED);
    return map_at(reserved + PAGE, length, ANONYMOUS, -1);
}

/* With bytes that it has not held before. */
static bool refill_registers(char *buffer, size_t length)
{
    static _Atomic int fillings;
    memset(buffer, fillings++ % UINT8_MAX + 1, length);
    return send_registers(buffer, length);
}

static char *cached(char *buffer)
{
    refill_registers(buffer, LENGTH);
    CHECK(!refill_registers(buffer, LENGTH));
    return buffer;
}

static void expect_new_registration(char *buffer)
{
    CHECK(refill_registers(buffer, LENGTH));
    CHECK(!refill_registers(buffer, LENGTH));
}

/* Memory of all kinds */

static void reuse(void)
{
    static char zeroed[LENGTH + 1];
    char stack[LENGTH];
    char *kinds[] = {zeroed + 1, stack, test_allocate(LENGTH), map_apart(LENGTH)};
    for (size_t index = 0; index < LENGTH_OF(kinds); index++) {
        CHECK(send_registers(kinds[index] + 1, 1));
        expect_new_registration(kinds[index]);
        CHECK(!refill_registers(kinds[index] + PAGE + 1, PAGE));
    }
    CHECK_EQUAL(card.registered, LENGTH_OF(kinds));
    free(kinds[2]);

    extern char edata[];
    CHECK(send_registers(edata, 2L * PAGE) && !send_registers(edata, 2L * PAGE));
}

static void untouched(void)
{
    char *buffer = map_apart(LENGTH);
    CHECK(send_registers(buffer, LENGTH) && !refill_registers(buffer, LENGTH));
}

static void read_only(void)
{
    char *other = cached(map_apart(LENGTH));
    char *buffer = map_apart(2L * LENGTH);
    cached(buffer);
    CHECK_EQUAL(mprotect(buffer, 2L * LENGTH, PROT_READ), 0);
    CHECK(send_registers(buffer + LENGTH, LENGTH) && !send_registers(other, LENGTH));
    CHECK_EQUAL(mprotect(buffer, 2L * LENGTH, WRITABLE), 0);
    expect_new_registration(buffer + LENGTH);
}

/* Whoever has the file can take the pages away, and no event says so. */
static void files(void)
{
    const int kinds[] = {MAP_SHARED, MAP_PRIVATE};
    for (size_t index = 0; index < LENGTH_OF(kinds); index++) {
        int file = memfd_create("buffer", 0);
        CHECK_EQUAL(ftruncate(file, LENGTH), 0);
        char *buffer = map_at(NULL, LENGTH, kinds[index], file);
        for (int round = 0; round < 40; round++) {
            CHECK(refill_registers(buffer, LENGTH));
            CHECK(ftruncate(file, 0) == 0 && ftruncate(file, LENGTH) == 0);
        }
        map_at(buffer, LENGTH, ANONYMOUS, -1);
        for (int round = 0; round < 20; round++)
            refill_registers(buffer, LENGTH);
        CHECK(!refill_registers(buffer, LENGTH));
    }
    char *shared = map_at(NULL, LENGTH, MAP_SHARED | MAP_ANONYMOUS, -1);
    CHECK(refill_registers(shared, LENGTH) && refill_registers(shared, LENGTH));
}

static void transparent_huge_pages(void)
{
    char *whole = map_apart(4L * MIB);
    char *buffer = whole + (-(uintptr_t)whole & (2 * MIB - 1));
    (void)madvise(whole, 4L * MIB, MADV_HUGEPAGE);
    CHECK_EQUAL(madvise(cached(buffer) + LAST, PAGE, MADV_DONTNEED), 0);
    expect_new_registration(buffer);
}

static void huge_pages(void)
{
    char *buffer = cached(map_at(NULL, 2L * MIB, ANONYMOUS | MAP_HUGETLB, -1) + PAGE);
    map_at(buffer - PAGE, 2L * MIB, ANONYMOUS | MAP_HUGETLB, -1);
    expect_new_registration(buffer);
}

static void several_mappings(void)
{
    char *buffer = cached(map_apart(LENGTH));
    CHECK_EQUAL(madvise(buffer + PAGE, PAGE, MADV_DONTFORK), 0);
    cached(buffer);
    map_at(buffer + LAST, PAGE, ANONYMOUS, -1);
    expect_new_registration(buffer);
}

/* Ways of changing it */

static void unmapped(void)
{
    char *buffer = cached(map_apart(LENGTH));
    struct fabric_registration *old = acquire(buffer, LENGTH, true);
    CHECK_EQUAL(munmap(buffer, LENGTH), 0);
    expect_new_registration(map_at(buffer, LENGTH, ANONYMOUS, -1));
    CHECK(!card_sees(old, buffer, LENGTH));
    registration_release(old);
    CHECK_EQUAL(munmap(buffer + LAST, PAGE), 0);
    registration_cache_poll();
    CHECK_EQUAL(card.registered, 0);
}

static void mapped_over(void)
{
    char *buffer = cached(map_apart(LENGTH));
    for (int offset = 0; offset < LENGTH; offset += PAGE) {
        map_at(buffer + offset, PAGE, ANONYMOUS, -1);
        expect_new_registration(buffer);
    }
}

static void discarded(void)
{
    char *buffer = cached(map_apart(2L * LENGTH));
    char *neighbor = cached(buffer + LENGTH);
    const int advice[] = {MADV_DONTNEED, MADV_FREE};
    for (size_t index = 0; index < LENGTH_OF(advice); index++) {
        CHECK_EQUAL(madvise(buffer + LAST, PAGE, advice[index]), 0);
        expect_new_registration(buffer);
        CHECK(!refill_registers(neighbor, LENGTH));
    }
}

static void moved(void)
{
    char *from = cached(map_apart(LENGTH));
    char *to = cached(map_apart(LENGTH));
    CHECK(mremap(from, LENGTH, LENGTH, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
    expect_new_registration(to);
    expect_new_registration(map_at(from, LENGTH, ANONYMOUS, -1));
    CHECK(mremap(from, LENGTH, LENGTH, MREMAP_MAYMOVE | MREMAP_FIXED | REMAP_DONTUNMAP, to) == to);
    expect_new_registration(from);
    CHECK(mremap(from, LENGTH, LAST, 0) == from && mremap(from, LAST, LENGTH, 0) == from);
    expect_new_registration(from);

    char *whole = map_apart(3L * LENGTH);
    cached(whole + LENGTH);
    CHECK(mremap(whole, 3L * LENGTH, 9L * LENGTH, MREMAP_MAYMOVE) != MAP_FAILED);
}

static void break_lowered(void)
{
    free(test_allocate(LENGTH)); /* so that malloc leaves the break alone */
    char *buffer = cached(sbrk(LENGTH));
    CHECK(sbrk(-LENGTH) == buffer + LENGTH && sbrk(LENGTH) == buffer);
    expect_new_registration(buffer);
}

/* Neither of these calls leaves an event. */
static void system_v(void)
{
    char *buffer = cached(map_apart(LENGTH));
    int segment = shmget(IPC_PRIVATE, LENGTH, 0600);
    void *attached = shmat(segment, buffer, SHM_REMAP);
    CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && attached == buffer && shmdt(buffer) == 0);
    expect_new_registration(map_at(buffer, LENGTH, ANONYMOUS, -1));
}

static void many_events(void)
{
    char *noisy = cached(map_apart(LENGTH));
    char *buffer = cached(map_apart(LENGTH));
    for (int event = 0; event < 300; event++)
        CHECK_EQUAL(madvise(noisy, PAGE, MADV_DONTNEED), 0);
    CHECK_EQUAL(madvise(buffer, PAGE, MADV_DONTNEED), 0);
    expect_new_registration(buffer);
}

static void forked(void)
{
    char *buffer = cached(map_apart(LENGTH));
    pid_t child = fork();
    if (child == 0)
        _exit(munmap(buffer, LENGTH));
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    expect_new_registration(buffer);
}

/* Other threads */

static _Atomic long held_call = -1;

/* The monitor's thread stops after `held_call`, until that changes or another thread waits for it. */
long syscall(long number, ...)
{
    static long (*_Atomic real)(long, ...);
    if (!real)
        real = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    long word[6];
    va_list list;
    va_start(list, number);
    for (size_t index = 0; index < LENGTH_OF(word); index++)
        word[index] = va_arg(list, long);
    va_end(list);
    if (number == SYS_futex)
        held_call = -1;
    long result = real(number, word[0], word[1], word[2], word[3], word[4], word[5]);
    while (held_call == number)
        sched_yield();
    return result;
}

static pthread_t start_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, function, argument), 0);
    return thread;
}

static void *unmap_last_page(void *buffer)
{
    CHECK_EQUAL(munmap((char *)buffer + LAST, PAGE), 0);
    return NULL;
}

/* Growing into the hole is the hardest case, since the new page is registered with userfaultfd. */
static void reused_before_the_event(void)
{
    char *buffer = cached(map_apart(LENGTH));
    held_call = SYS_ppoll;
    pthread_t thread = start_thread(unmap_last_page, buffer);
    while (mremap(buffer, LAST, LENGTH, 0) != buffer)
        sched_yield();
    CHECK(refill_registers(buffer, LENGTH));
    held_call = -1;
    pthread_join(thread, NULL);
    expect_new_registration(buffer);
}

static void reused_while_the_event_is_read(void)
{
    char *buffer = cached(map_apart(LENGTH));
    held_call = SYS_read;
    CHECK_EQUAL(madvise(buffer, PAGE, MADV_DONTNEED), 0);
    expect_new_registration(buffer);
}

/* The locks of malloc are held while it trims. The library's stands for the caller of the cache. */
static void *allocate_and_send(void *seed)
{
    uint64_t random = test_seed() + (uintptr_t)seed;
    for (int round = 0; round < 150; round++) {
        size_t length = LENGTH << random_below(&random, 8);
        char *block = test_allocate(length);
        char *mapped = map_at(NULL, LENGTH, ANONYMOUS, -1);
        library_lock();
        refill_registers(block + length - LENGTH, LENGTH);
        refill_registers(mapped, LENGTH);
        CHECK_EQUAL(madvise(mapped, PAGE, MADV_DONTNEED), 0);
        refill_registers(mapped, LENGTH);
        library_unlock();
        CHECK_EQUAL(munmap(mapped, LENGTH), 0);
        free(block);
    }
    return NULL;
}

static void threads(void)
{
    pthread_t all[4];
    for (uintptr_t index = 0; index < LENGTH_OF(all); index++)
        all[index] = start_thread(allocate_and_send, (void *)index);
    for (size_t index = 0; index < LENGTH_OF(all); index++)
        pthread_join(all[index], NULL);
}

/* Zero if there is none. */
static long monitor_thread(void)
{
    long found = 0;
    DIR *folder = opendir("/proc/self/task");
    CHECK(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char name[32];
        kernel_file_read(name, sizeof name, "/proc/self/task/%s/comm", entry->d_name);
        if (strcmp(name, "dunlin-unmaps\n") == 0)
            found = strtol(entry->d_name, NULL, 10);
    }
    closedir(folder);
    return found;
}

static uint64_t thread_says(long thread, const char *label, int base)
{
    char status[4096];
    kernel_file_read(status, sizeof status, "/proc/self/task/%ld/status", thread);
    const char *line = strstr(status, label);
    return line ? strtoull(line + strlen(label), NULL, base) : UINT64_MAX;
}

static void the_thread(void)
{
    CHECK(!monitor_thread());
    char *buffer = cached(map_apart(MIB));
    long thread = monitor_thread();
    CHECK(thread);
    while (thread_says(thread, "State:\tS", 10) == UINT64_MAX)
        sched_yield();
    uint64_t blocked = thread_says(thread, "SigBlk:", 16);
    CHECK((blocked >> (SIGINT - 1) & blocked >> (SIGALRM - 1) & blocked >> (SIGRTMAX - 1) & 1));

    /* It would never answer these page faults, of the program's and of the kernel's. */
    held_call = SYS_ppoll;
    int zeros = open("/dev/zero", O_RDONLY);
    CHECK_EQUAL(read(zeros, buffer + MIB / 2, MIB / 2), MIB / 2);
    memset(buffer, 1, MIB);
    held_call = -1;

    /* A child of the bare system call keeps the descriptor, until the pipe is closed. */
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0)
        _exit(close(ends[1]) || read(ends[0], buffer, 1));
    registration_cache_clear();
    while (monitor_thread())
        sched_yield();
    CHECK(card.registered == 0 && munmap(buffer, MIB) == 0 && close(ends[1]) == 0 && wait(NULL) > 0);
    cached(map_apart(LENGTH));
}

static void another_userfaultfd(void)
{
    char *own = cached(map_apart(LENGTH));
    int other = (int)syscall(SYS_userfaultfd, geteuid() == 0 ? 0 : USER_MODE_ONLY);
    char *buffer = map_apart(LENGTH);
    struct uffdio_register request = {{(uintptr_t)buffer, LENGTH}, UFFDIO_REGISTER_MODE_WP, 0};
    CHECK_EQUAL(ioctl(other, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}), 0);
    CHECK_EQUAL(ioctl(other, UFFDIO_REGISTER, &request), 0);
    for (int round = 0; round < 20; round++)
        CHECK(refill_registers(buffer, LENGTH) && madvise(buffer, LENGTH, MADV_DONTNEED) == 0);
    CHECK(!refill_registers(own, LENGTH));
    registration_cache_clear();
    CHECK_EQUAL(ioctl(other, UFFDIO_REGISTER, &request), 0);
    request.range.start = (uintptr_t)own;
    CHECK_EQUAL(ioctl(other, UFFDIO_REGISTER, &request), 0);
}

/* Limits */

static void many_buffers(void)
{
    enum { COUNT = 2000 };
    card.only_counts = true;
    char *pages = map_apart((size_t)COUNT * PAGE);
    for (long index = 0; index < COUNT; index++) {
        CHECK(send_registers(pages + index * PAGE, PAGE));
        CHECK(!send_registers(pages, PAGE));
    }
    CHECK_EQUAL(card.registered, 512);
}

static void lock_limit(void)
{
    CHECK_EQUAL(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){2L * LENGTH, 2L * LENGTH}), 0);
    char *first = cached(map_apart(LENGTH));
    char *large = map_apart(MIB);
    CHECK(send_registers(large, MIB) && send_registers(large, MIB) && !send_registers(first, LENGTH));
    cached(map_apart(LENGTH));
    CHECK(card.bytes == LENGTH && send_registers(first, LENGTH));
}

static void refusing_provider(void)
{
    card.byte_limit = 4L * LENGTH;
    char *held = map_apart(LENGTH);
    struct fabric_registration *registration = acquire(held, LENGTH, true);
    for (int round = 0; round < 8; round++)
        cached(map_apart(LENGTH));
    CHECK(send_registers(map_apart(3L * LENGTH), 3L * LENGTH));
    CHECK(!acquire(map_apart(4L * LENGTH), 4L * LENGTH, false));
    CHECK(registrations_in_use == 1 && card_sees(registration, held, LENGTH));
    registration_release(registration);
}

/* Without the monitor */

static void uncached(void)
{
    char *buffer = map_apart(LENGTH);
    struct fabric_registration *held = acquire(buffer, LENGTH, true);
    CHECK(refill_registers(buffer, LENGTH) && refill_registers(buffer, LENGTH));
    registration_release(held);
    CHECK(card.registered == 0 && !monitor_thread());
}

static void alloc_mem(void)
{
    for (int round = 0; round < 3; round++) {
        char *buffer;
        MPI_Alloc_mem(LENGTH, MPI_INFO_NULL, (void *)&buffer);
        expect_new_registration(buffer);
        MPI_Free_mem(buffer);
        CHECK_EQUAL(card.registered, 0);
    }
}

/* Such a program is wrong, but other libraries let it run. */
static void alloc_mem_freed_wrongly(void)
{
    char *buffer;
    MPI_Alloc_mem(MIB, MPI_INFO_NULL, (void *)&buffer);
    char *page = cached(buffer + PAGE - (uintptr_t)buffer % PAGE);
    free(buffer);
    expect_new_registration(map_at(page, LENGTH, ANONYMOUS, -1));
}

static MPI_Request make_request(char *buffer, bool is_partitioned)
{
    MPI_Request request;
    if (is_partitioned)
        MPI_Precv_init(buffer, 1, LENGTH, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_SELF, MPI_INFO_NULL, &request);
    else
        MPI_Send_init(buffer, LENGTH, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_SELF, &request);
    return request;
}

static bool start_registers(MPI_Request *request, char *buffer)
{
    MPI_Start(request);
    bool registers = send_registers(buffer, LENGTH);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    memset(buffer, buffer[0] + 1, LENGTH);
    return registers;
}

/* Between two starts, the program may map other pages at a request's buffer. */
static void persistent(void)
{
    for (int is_partitioned = 0; is_partitioned < 2; is_partitioned++) {
        char *buffer = map_apart(LENGTH);
        MPI_Request request = make_request(buffer, is_partitioned);
        CHECK(start_registers(&request, buffer));
        memset(map_at(buffer, LENGTH, ANONYMOUS, -1), 'n', LENGTH);
        CHECK(start_registers(&request, buffer));
        MPI_Request_free(&request);
    }
}

static bool gpu_send_registers(cuda_address address)
{
    struct payload payload = payload_of_kind((char *)address, MIB, &memory_query((void *)address).gpu->kind);
    uint64_t before = fabric_counters.registrations;
    struct fabric_registration *registration = registration_acquire(&payload, false);
    CHECK(registration && registration->memory.gpu == 0);
    registration_release(registration);
    return fabric_counters.registrations != before;
}

static void gpu(void)
{
    device_start(0);
    cuda_address first, second;
    CHECK_CUDA(cuMemAlloc(&first, MIB));
    CHECK(gpu_send_registers(first) && !gpu_send_registers(first));
    CHECK_CUDA(cuMemFree(first));
    CHECK_CUDA(cuMemAlloc(&second, MIB));
    CHECK_EQUAL(second, first);
    CHECK(gpu_send_registers(second) && !gpu_send_registers(second));
    CHECK(card.registered == 1 && !monitor_thread());
}

/* Surroundings */

static void unprivileged(void)
{
    CHECK(geteuid() != 0 || setresuid(NOBODY, NOBODY, NOBODY) == 0);
}

/* Has the system call fail if one of its arguments has all of these bits. */
static void refuse(int number, int argument, uint32_t bits, int error)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + argument * sizeof(uint64_t)),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, bits, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    CHECK_EQUAL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQUAL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH_OF(steps), steps}), 0);
}

static void container(void)
{
    refuse(SYS_userfaultfd, 0, 0, EPERM);
}

static void linux_4_18(void)
{
    refuse(SYS_userfaultfd, 0, USER_MODE_ONLY, EINVAL);
    refuse(SYS_ioctl, 1, UFFDIO_REGISTER, EINVAL);
}

static void obstacle(void)
{
    const char *text = userfaultfd_obstacle();
    printf("obstacle: %s\n", text ? text : "none");
}

#define STEP(function)                                                                                       \
    {                                                                                                        \
#function, function                                                                                  \
    }

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*take)(void);
    } steps[] = {STEP(reuse),
                 STEP(untouched),
                 STEP(read_only),
                 STEP(files),
                 STEP(transparent_huge_pages),
                 STEP(huge_pages),
                 STEP(several_mappings),
                 STEP(unmapped),
                 STEP(mapped_over),
                 STEP(discarded),
                 STEP(moved),
                 STEP(break_lowered),
                 STEP(system_v),
                 STEP(many_events),
                 STEP(forked),
                 STEP(reused_before_the_event),
                 STEP(reused_while_the_event_is_read),
                 STEP(threads),
                 STEP(the_thread),
                 STEP(another_userfaultfd),
                 STEP(many_buffers),
                 STEP(lock_limit),
                 STEP(refusing_provider),
                 STEP(uncached),
                 STEP(alloc_mem),
                 STEP(alloc_mem_freed_wrongly),
                 STEP(persistent),
                 STEP(gpu),
                 STEP(unprivileged),
                 STEP(container),
                 STEP(linux_4_18),
                 STEP(obstacle)};
    test_start();
    use_pinning_provider();
    for (int argument = 1; argument < count; argument++) {
        size_t index = 0;
        while (strcmp(steps[index].name, arguments[argument]) != 0)
            CHECK(++index < LENGTH_OF(steps));
        steps[index].take();
    }
    test_end();
    CHECK(card.registered == 0 && registrations_in_use == 0);
    return 0;
}
