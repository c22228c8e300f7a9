#include "node/timer.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "node/watch.h"
#include "os/clock.h"

/* A longer delay is waited in steps, each from the end of the one before. */
#define LONGEST_STEP (4 * SECOND)

/* There are few: one for each connection that is being made. */
static struct list timers;
static struct watch timer_watch = {.descriptor = -1};
static int64_t timerfd_due; /* no later than any timer; zero if it is not running */

static void arm_timerfd(int64_t due)
{
    if (!timer_fd_set(timer_watch.descriptor, due))
        error_fatal("cannot set the network's timer: %s", strerror(errno));
    timerfd_due = due;
}

static struct timer *earliest(void)
{
    struct timer *found = NULL;
    for (struct link *link = timers.first; link; link = link->next) {
        struct timer *timer = CONTAINER_OF(link, struct timer, link);
        if (!found || timer->due < found->due)
            found = timer;
    }
    return found;
}

static void run_due_timers(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
    int64_t now = clock_now();
    struct timer *timer;
    while ((timer = earliest()) && timer->due <= now) {
        if (timer->later > 0) {
            timer_set(timer, timer->later);
        } else {
            timer_cancel(timer);
            timer->expire(timer);
        }
    }
    arm_timerfd(timer ? timer->due : 0);
}

int timers_open(void)
{
    if (timer_watch.descriptor >= 0)
        return MPI_SUCCESS;
    timer_watch = (struct watch){timer_fd_create(), run_due_timers};
    if (timer_watch.descriptor < 0)
        return fail(MPI_ERR_OTHER, "cannot make a timer for the network: %s", strerror(errno));
    int error = watch_start(&timer_watch, EPOLLIN);
    if (error) {
        close(timer_watch.descriptor);
        timer_watch.descriptor = -1;
    }
    return error;
}

void timer_set(struct timer *timer, int64_t delay)
{
    if (!timer->due)
        list_append(&timers, &timer->link);
    int64_t step = minimum(delay, LONGEST_STEP);
    timer->due = clock_now() + step;
    timer->later = delay - step;
    if (!timerfd_due || timer->due < timerfd_due)
        arm_timerfd(timer->due);
}

void timer_cancel(struct timer *timer)
{
    if (timer->due)
        list_remove(&timers, &timer->link);
    timer->due = 0;
}
