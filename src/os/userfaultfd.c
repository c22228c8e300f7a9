#include "os/userfaultfd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/futex.h"

/* Since Linux 5.11, which allows nothing else without privileges. */
#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

enum { EVENT_LIMIT = 256 };

enum { READER_IDLE, READER_BUSY, READER_AWAITED };

static struct {
    int descriptor;
    int stop_descriptor;
    bool is_running;
    pthread_t thread;

    /* A ring from the thread to the caller. */
    struct userfaultfd_event events[EVENT_LIMIT];
    _Atomic uint32_t added;
    _Atomic uint32_t taken;
    _Atomic bool has_overflowed;

    /* Reading an event lets the program's call return before the event is in the ring. */
    _Atomic uint32_t activity;
} reader;

static bool register_with(int descriptor, struct address_range pages)
{
    struct uffdio_register request = {{pages.start, range_length(pages)}, UFFDIO_REGISTER_MODE_WP, 0};
    return ioctl(descriptor, UFFDIO_REGISTER, &request) == 0;
}

static void unregister_with(int descriptor, struct address_range pages)
{
    /* It fails only for memory that has gone. */
    ioctl(descriptor, UFFDIO_UNREGISTER, &(struct uffdio_range){pages.start, range_length(pages)});
}

/* No call only asks. This one would fill missing pages with zeros, but it checks for a change and for the
 * registration first, and then gives up since the first page is there, or is a huge one. */
static enum userfaultfd_state check_with(int descriptor, struct address_range buffer)
{
    (void)*(const volatile char *)buffer.start;
    struct address_range pages = range_in_pages(buffer);
    struct uffdio_zeropage request = {{pages.start, range_length(pages)}, UFFDIO_ZEROPAGE_MODE_DONTWAKE, 0};
    if (ioctl(descriptor, UFFDIO_ZEROPAGE, &request) == 0 || errno == EAGAIN)
        return PAGES_CHANGING;
    return errno == EEXIST || errno == EINVAL ? PAGES_REGISTERED : PAGES_UNREGISTERED;
}

static const char *try_on_a_page(int descriptor)
{
    size_t length = (size_t)getpagesize();
    void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return "memory has run out";
    struct address_range page = range_of(memory, length);
    bool works = register_with(descriptor, page) && check_with(descriptor, page) == PAGES_REGISTERED;
    unregister_with(descriptor, page);
    works = works && check_with(descriptor, page) == PAGES_UNREGISTERED;
    munmap(memory, length);
    return works ? NULL : "this kernel's userfaultfd lacks write protection (Linux 5.7; on aarch64, 6.10)";
}

static const char *explain_refusal(int cause)
{
    if (cause == EPERM || cause == EACCES)
        return "userfaultfd is refused, by a container's seccomp profile or by vm.unprivileged_userfaultfd";
    return cause == ENOSYS ? "this kernel or sandbox has no userfaultfd" : "userfaultfd cannot be opened";
}

/* Valgrind runs one thread at a time, and would let none read the event of another's munmap. */
static bool is_under_valgrind(void)
{
    const char *preloaded = getenv("LD_PRELOAD");
    return preloaded && strstr(preloaded, "/vgpreload_");
}

/* Unless the descriptor is -1, it is open even after a failure. */
static const char *open_descriptor(int *descriptor)
{
    *descriptor = -1;
    if (is_under_valgrind())
        return "userfaultfd does not work under Valgrind";
    *descriptor = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (*descriptor < 0 && errno == EINVAL)
        *descriptor = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
    if (*descriptor < 0)
        return explain_refusal(errno);
    struct uffdio_api api = {
        UFFD_API, UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP, 0};
    if (ioctl(*descriptor, UFFDIO_API, &api) != 0)
        return "this kernel's userfaultfd does not report unmapping";
    struct mapping own;
    if (!mapping_find((uintptr_t)&reader, &own))
        return "the process's mappings cannot be read from /proc";
    return try_on_a_page(*descriptor);
}

static void close_if_open(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
}

const char *userfaultfd_obstacle(void)
{
    int descriptor;
    const char *obstacle = open_descriptor(&descriptor);
    close_if_open(descriptor);
    return obstacle;
}

static void add_event(uint64_t start, uint64_t length, bool is_still_registered)
{
    uint32_t added = reader.added;
    if (added - reader.taken == EVENT_LIMIT) {
        reader.has_overflowed = true;
        return;
    }
    reader.events[added % EVENT_LIMIT] =
        (struct userfaultfd_event){{start, start + length}, is_still_registered};
    reader.added = added + 1;
}

/* A move leaves an event of its own even where it unmaps nothing, as with MREMAP_DONTUNMAP. */
static void add_events_of(const struct uffd_msg *message)
{
    if (message->event == UFFD_EVENT_REMAP) {
        add_event(message->arg.remap.from, message->arg.remap.len, false);
        add_event(message->arg.remap.to, message->arg.remap.len, false);
    } else {
        add_event(message->arg.remove.start, message->arg.remove.end - message->arg.remove.start,
                  message->event == UFFD_EVENT_REMOVE);
    }
}

/* It avoids libc's wrappers, which a tool may have replaced with ones that allocate. */
static void *read_events(void *unused)
{
    struct pollfd descriptors[] = {{reader.descriptor, POLLIN, 0}, {reader.stop_descriptor, POLLIN, 0}};
    while (!descriptors[1].revents && !(descriptors[0].revents & ~POLLIN)) {
        if (syscall(SYS_ppoll, descriptors, LENGTH_OF(descriptors), NULL, NULL, 0) <= 0)
            continue;
        struct uffd_msg message;
        reader.activity = READER_BUSY;
        if (syscall(SYS_read, reader.descriptor, &message, sizeof message) == sizeof message)
            add_events_of(&message);
        if (atomic_exchange(&reader.activity, READER_IDLE) == READER_AWAITED)
            futex_wake(&reader.activity);
    }
    /* This comes first, since a thread that ends discards its stack, which may be registered. */
    syscall(SYS_close, reader.descriptor);
    return unused;
}

/* The thread inherits a full signal mask, so the program's handlers never run on it. */
static bool start_thread(void)
{
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool has_started = pthread_create(&reader.thread, NULL, read_events, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (has_started)
        pthread_setname_np(reader.thread, "dunlin-unmaps");
    return has_started;
}

/* A child has no thread, and the descriptor would act on its parent's memory. */
static void close_in_child(void)
{
    if (reader.is_running) {
        close(reader.descriptor);
        close(reader.stop_descriptor);
    }
    reader.is_running = false;
    reader.descriptor = -1;
    reader.activity = READER_IDLE;
}

bool userfaultfd_start(void)
{
    static bool handles_forks;
    handles_forks = handles_forks || pthread_atfork(NULL, NULL, close_in_child) == 0;
    if (!handles_forks)
        return false;
    reader.stop_descriptor = open_descriptor(&reader.descriptor) ? -1 : eventfd(0, EFD_CLOEXEC);
    reader.is_running = reader.stop_descriptor >= 0 && start_thread();
    if (!reader.is_running) {
        close_if_open(reader.stop_descriptor);
        close_if_open(reader.descriptor);
    }
    return reader.is_running;
}

void userfaultfd_stop(void)
{
    if (!reader.is_running || eventfd_write(reader.stop_descriptor, 1) != 0)
        return;
    reader.is_running = false;
    pthread_join(reader.thread, NULL);
    close(reader.stop_descriptor);
    reader.taken = reader.added;
}

bool userfaultfd_register(struct address_range pages)
{
    return register_with(reader.descriptor, pages);
}

void userfaultfd_unregister(struct address_range pages)
{
    unregister_with(reader.descriptor, pages);
}

enum userfaultfd_state userfaultfd_check(struct address_range buffer)
{
    return check_with(reader.descriptor, buffer);
}

static void await_reader(void)
{
    uint32_t activity = READER_BUSY;
    if (reader.activity == READER_IDLE)
        return;
    atomic_compare_exchange_strong(&reader.activity, &activity, READER_AWAITED);
    while (reader.activity == READER_AWAITED)
        futex_wait(&reader.activity, READER_AWAITED, FOREVER);
}

bool userfaultfd_take_event(struct userfaultfd_event *event)
{
    await_reader();
    if (reader.has_overflowed) {
        reader.has_overflowed = false;
        *event = (struct userfaultfd_event){{0, UINTPTR_MAX}, false};
        return true;
    }
    uint32_t taken = reader.taken;
    if (taken == reader.added)
        return false;
    *event = reader.events[taken % EVENT_LIMIT];
    reader.taken = taken + 1;
    return true;
}
