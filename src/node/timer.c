#include "node/timer.h"

#include <errno.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/error.h"
#include "node/watch.h"
#include "os/system.h"

/* A longer delay is waited in steps, each from the end of the one before. */
#define LONGEST_STEP (4 * SECOND)

/* There are few: one for each connection that is being made. */
static struct list alarms;
static struct watch timer = {.descriptor = -1};
static int64_t timer_due; /* no later than any alarm; zero if it is not running */

/* Also clears an expiry, so the timer is never read. */
static void set_timer(int64_t due)
{
    struct itimerspec time = {.it_value = {due / SECOND, due % SECOND}};
    if (timerfd_settime(timer.descriptor, TFD_TIMER_ABSTIME, &time, NULL) != 0)
        error_fatal("cannot set the network's timer: %s", strerror(errno));
    timer_due = due;
}

static struct alarm *earliest(void)
{
    struct alarm *found = NULL;
    for (struct link *link = alarms.first; link; link = link->next) {
        struct alarm *alarm = CONTAINER_OF(link, struct alarm, link);
        if (!found || alarm->due < found->due)
            found = alarm;
    }
    return found;
}

static void ring_due_alarms(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
    int64_t now = clock_now();
    struct alarm *alarm;
    while ((alarm = earliest()) && alarm->due <= now) {
        if (alarm->later > 0) {
            alarm_set(alarm, alarm->later);
        } else {
            alarm_cancel(alarm);
            alarm->ring(alarm);
        }
    }
    set_timer(alarm ? alarm->due : 0);
}

int alarms_open(void)
{
    if (timer.descriptor >= 0)
        return MPI_SUCCESS;
    timer = (struct watch){timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), ring_due_alarms};
    if (timer.descriptor < 0)
        return fail(MPI_ERR_OTHER, "cannot make a timer for the network: %s", strerror(errno));
    int error = watch_start(&timer, EPOLLIN);
    if (error) {
        close(timer.descriptor);
        timer.descriptor = -1;
    }
    return error;
}

void alarm_set(struct alarm *alarm, int64_t delay)
{
    if (!alarm->due)
        list_append(&alarms, &alarm->link);
    int64_t step = minimum(delay, LONGEST_STEP);
    alarm->due = clock_now() + step;
    alarm->later = delay - step;
    if (!timer_due || alarm->due < timer_due)
        set_timer(alarm->due);
}

void alarm_cancel(struct alarm *alarm)
{
    if (alarm->due)
        list_remove(&alarms, &alarm->link);
    alarm->due = 0;
}
