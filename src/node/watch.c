#include "node/watch.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "node/doorbell.h"
#include "os/system.h"

enum { BATCH = 64 };

/* A sleeper waits on an outer epoll set that holds the inner one and the wake-up descriptor. It thus takes no
 * event away from the watches, and a thread that polls meanwhile cannot take the wake-up descriptor's from
 * it. */
static struct {
    int inner;
    int outer;
    bool is_open;
    struct epoll_event *batch; /* the events being run */
    int batch_size;
} watches;

int watch_count;

static bool add(int set, int descriptor, uint32_t events)
{
    return epoll_ctl(set, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){.events = events}) == 0;
}

static int open_sets(void)
{
    int inner = epoll_create1(EPOLL_CLOEXEC);
    int outer = inner < 0 ? -1 : epoll_create1(EPOLL_CLOEXEC);
    /* Ranks share wake-up descriptors, so nobody reads one: each write is an edge for all of them. */
    if (outer >= 0 && add(outer, inner, EPOLLIN) && add(outer, doorbell_descriptor(), EPOLLIN | EPOLLET)) {
        watches.inner = inner;
        watches.outer = outer;
        watches.is_open = true;
        return MPI_SUCCESS;
    }
    int error = fail(MPI_ERR_OTHER, "cannot make an epoll set: %s", strerror(errno));
    if (inner >= 0)
        close(inner);
    if (outer >= 0)
        close(outer);
    return error;
}

static int control(int operation, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(watches.inner, operation, watch->descriptor, &event) != 0)
        return fail(MPI_ERR_OTHER, "cannot watch a descriptor: %s", strerror(errno));
    return MPI_SUCCESS;
}

int watch_start(struct watch *watch, uint32_t events)
{
    int error = watches.is_open ? MPI_SUCCESS : open_sets();
    if (!error)
        error = control(EPOLL_CTL_ADD, watch, events);
    /* A thread that sleeps on the futex must move to epoll. */
    if (!error && watch_count++ == 0)
        doorbell_wake_self();
    return error;
}

int watch_change(struct watch *watch, uint32_t events)
{
    return control(EPOLL_CTL_MOD, watch, events);
}

void watch_stop(struct watch *watch)
{
    if (watches.is_open && epoll_ctl(watches.inner, EPOLL_CTL_DEL, watch->descriptor, NULL) == 0)
        watch_count--;
    for (int index = 0; index < watches.batch_size; index++)
        if (watches.batch[index].data.ptr == watch)
            watches.batch[index].data.ptr = NULL;
}

bool watch_poll(void)
{
    if (watch_count == 0 || watches.batch)
        return false;
    struct epoll_event batch[BATCH];
    int count = epoll_wait(watches.inner, batch, BATCH, 0);
    if (count < 0 && errno != EINTR)
        error_fatal("cannot poll the network: %s; did the program close a descriptor of MPI's?",
                    strerror(errno));
    watches.batch = batch;
    watches.batch_size = count;
    for (int index = 0; index < count; index++) {
        struct watch *watch = batch[index].data.ptr;
        if (watch)
            watch->ready(watch, batch[index].events);
    }
    watches.batch = NULL;
    watches.batch_size = 0;
    return count > 0;
}

void watch_sleep(int64_t timeout)
{
    struct epoll_event events[2];
    int64_t milliseconds =
        timeout == FOREVER ? -1 : minimum(round_up(timeout, MILLISECOND) / MILLISECOND, INT_MAX);
    if (epoll_wait(watches.outer, events, LENGTH_OF(events), (int)milliseconds) < 0 && errno != EINTR)
        error_fatal("cannot sleep: %s; did the program close a descriptor of MPI's?", strerror(errno));
}
