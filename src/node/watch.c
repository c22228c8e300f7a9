#include "node/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "node/doorbell.h"
#include "os/clock.h"

enum { BATCH = 64, DESCRIPTOR_LIMIT = 1 << 20 };

static struct {
    struct event_sets sets;
    bool is_open;
    struct epoll_event *batch; /* the events being run */
    int batch_size;
} watches;

int watch_count;

/* A bit for each descriptor that children must not have. It never moves, since another thread may fork at any
 * time. */
static uint8_t watched[DESCRIPTOR_LIMIT / CHAR_BIT];
static int watched_end;

void watch_keep_from_children(int descriptor, bool is_kept)
{
    if (descriptor < 0 || descriptor >= DESCRIPTOR_LIMIT)
        return;
    uint8_t bit = 1 << descriptor % CHAR_BIT;
    uint8_t *byte = &watched[descriptor / CHAR_BIT];
    *byte = is_kept ? *byte | bit : *byte & ~bit;
    watched_end = (int)maximum(watched_end, descriptor + 1);
}

/* Each is replaced rather than closed, so that its owner cannot come to use a file of the program's. */
void watch_abandon_all(void)
{
    int inert = watched_end > 0 ? open("/", O_PATH | O_CLOEXEC) : -1;
    for (int descriptor = 0; descriptor < watched_end; descriptor++) {
        if (watched[descriptor / CHAR_BIT] >> descriptor % CHAR_BIT & 1 &&
            dup3(inert, descriptor, O_CLOEXEC) < 0)
            close(descriptor);
        watch_keep_from_children(descriptor, false);
    }
    if (inert >= 0)
        close(inert);
    watches.is_open = false;
    watch_count = watched_end = 0;
}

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
    if (!error)
        watch_keep_from_children(watch->descriptor, true);
    /* A thread that sleeps on the futex must move to epoll. */
    if (!error && watch_count++ == 0)
        doorbell_wake_self();
    return error;
}

int watch_change(struct watch *watch, uint32_t events)
{
    return control(EPOLL_CTL_MOD, watch, events);
}

void watch_pause(struct watch *watch)
{
    if (watches.is_open && event_sets_change(&watches.sets, EPOLL_CTL_DEL, watch->descriptor, 0, NULL))
        watch_count--;
    for (int index = 0; index < watches.batch_size; index++)
        if (watches.batch[index].data.ptr == watch)
            watches.batch[index].data.ptr = NULL;
}

void watch_stop(struct watch *watch)
{
    watch_pause(watch);
    watch_keep_from_children(watch->descriptor, false);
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
