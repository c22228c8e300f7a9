#include "node/watch.h"

#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "node/doorbell.h"
#include "os/clock.h"

enum { BATCH = 64 };

static struct {
    struct event_sets sets;
    bool is_open;
    struct epoll_event *batch; /* the events being run */
    int batch_size;
} watches;

int watch_count;

static int control(int operation, struct watch *watch, uint32_t events)
{
    if (!event_sets_change(&watches.sets, operation, watch->descriptor, events, watch))
        return fail(MPI_ERR_OTHER, "cannot watch a descriptor: %s", strerror(errno));
    return MPI_SUCCESS;
}

int watch_start(struct watch *watch, uint32_t events)
{
    if (!watches.is_open && !event_sets_open(&watches.sets, doorbell_descriptor()))
        return fail(MPI_ERR_OTHER, "cannot make an epoll set: %s", strerror(errno));
    watches.is_open = true;
    int error = control(EPOLL_CTL_ADD, watch, events);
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
    if (watches.is_open && event_sets_change(&watches.sets, EPOLL_CTL_DEL, watch->descriptor, 0, NULL))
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
    int count = event_sets_poll(&watches.sets, batch, BATCH);
    if (count < 0)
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
    if (!event_sets_sleep(&watches.sets, timeout))
        error_fatal("cannot sleep: %s; did the program close a descriptor of MPI's?", strerror(errno));
}
