#include "os/epoll.h"

#include <errno.h>
#include <limits.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "os/clock.h"

static bool control(int set, int operation, int descriptor, uint32_t events, void *subject)
{
    return epoll_ctl(set, operation, descriptor,
                     &(struct epoll_event){.events = events, .data.ptr = subject}) == 0;
}

bool event_sets_open(struct event_sets *sets, int wakeup_fd)
{
    sets->inner = epoll_create1(EPOLL_CLOEXEC);
    sets->outer = sets->inner < 0 ? -1 : epoll_create1(EPOLL_CLOEXEC);
    if (sets->outer >= 0 && control(sets->outer, EPOLL_CTL_ADD, sets->inner, EPOLLIN, NULL) &&
        control(sets->outer, EPOLL_CTL_ADD, wakeup_fd, EPOLLIN | EPOLLET, NULL))
        return true;
    if (sets->inner >= 0)
        close(sets->inner);
    if (sets->outer >= 0)
        close(sets->outer);
    return false;
}

bool event_sets_change(const struct event_sets *sets, int operation, int descriptor, uint32_t events,
                       void *subject)
{
    return control(sets->inner, operation, descriptor, events, subject);
}

int event_sets_poll(const struct event_sets *sets, struct epoll_event *events, int capacity)
{
    int count = epoll_wait(sets->inner, events, capacity, 0);
    return count < 0 && errno == EINTR ? 0 : count;
}

bool event_sets_sleep(const struct event_sets *sets, int64_t timeout)
{
    struct epoll_event events[2];
    int64_t milliseconds =
        timeout == FOREVER ? -1 : minimum(round_up(timeout, MILLISECOND) / MILLISECOND, INT_MAX);
    return epoll_wait(sets->outer, events, LENGTH_OF(events), (int)milliseconds) >= 0 || errno == EINTR;
}

bool wakeup_fd_signal(int wakeup_fd)
{
    return eventfd_write(wakeup_fd, 1) == 0;
}

int timer_fd_create(void)
{
    return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
}

bool timer_fd_set(int timer_fd, int64_t due)
{
    struct itimerspec time = {.it_value = {due / SECOND, due % SECOND}};
    return timerfd_settime(timer_fd, TFD_TIMER_ABSTIME, &time, NULL) == 0;
}
