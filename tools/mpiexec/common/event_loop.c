#include "mpiexec/common/event_loop.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "mpiexec/common/signals.h"

#define SHORTEST_SLICE (25 * MILLISECOND)
#define LONGEST_SLICE SECOND
#define WORK_ALLOWANCE (200 * MILLISECOND)

enum { BATCH = 64, SLICES_PER_WAIT = 16 };

static int poller;
static struct epoll_event batch[BATCH];
static int batch_size;
static struct watch signal_watch;
static void (*signal_handler)(int number);
static struct watch tick_watch;
static void (*tick_handler)(void);

/* A process cannot find out for how long it was stopped. So between two readings the loop's clock advances by
 * at most the time that this process can have spent waiting or working. */
static int64_t allowance = FOREVER;

int64_t loop_now(void)
{
    static int64_t now;
    static int64_t last_reading;
    int64_t reading = clock_now();
    now += earlier(reading - last_reading, allowance);
    last_reading = reading;
    return now;
}

static void read_ticks(struct watch *watch)
{
    uint64_t count;
    if (read(watch->descriptor, &count, sizeof count) == sizeof count)
        tick_handler();
}

void loop_start_ticks(int64_t interval, void (*tick)(void))
{
    struct timespec period = {.tv_sec = interval / SECOND, .tv_nsec = interval % SECOND};
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    require(timer >= 0 && timerfd_settime(timer, 0, &(struct itimerspec){period, period}, NULL) == 0,
            "set a timer");
    tick_handler = tick;
    watch_open(&tick_watch, timer, read_ticks);
}

static void read_signals(struct watch *watch)
{
    struct signalfd_siginfo details[8];
    ssize_t length = read(watch->descriptor, details, sizeof details);
    for (int i = 0; i < length / (ssize_t)sizeof *details; i++)
        signal_handler((int)details[i].ssi_signo);
}

/* A child of fork shares its parent's epoll instance, and must leave it alone. */
static void open_poller(void)
{
    static pid_t owner;
    if (owner == getpid())
        watch_close(&signal_watch);
    else
        poller = epoll_create1(EPOLL_CLOEXEC);
    owner = getpid();
}

void loop_open(uint64_t signals, void (*handle_signal)(int number))
{
    sigset_t set;
    sigemptyset(&set);
    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        if (signals & signal_bit(number) && sigaction(number, NULL, &action) == 0 &&
            action.sa_handler != SIG_IGN)
            sigaddset(&set, number);
    sigprocmask(SIG_BLOCK, &set, NULL);
    open_poller();
    int descriptor = poller < 0 ? -1 : signalfd(-1, &set, SFD_CLOEXEC);
    require(descriptor >= 0, "set up the event loop");
    loop_now();
    allowance = WORK_ALLOWANCE;
    signal_handler = handle_signal;
    watch_open(&signal_watch, descriptor, read_signals);
}

/* A long wait is split into slices, so that a stop advances the clock by two slices at most. */
static void await_events(int64_t deadline)
{
    int64_t left = maximum(deadline - loop_now(), 0);
    int64_t slice = minimum(maximum(left / SLICES_PER_WAIT, SHORTEST_SLICE), LONGEST_SLICE);
    allowance = deadline == FOREVER ? FOREVER : 2 * slice;
    int64_t milliseconds = (minimum(left, slice) + MILLISECOND - 1) / MILLISECOND;
    batch_size = epoll_wait(poller, batch, BATCH, deadline == FOREVER ? -1 : (int)milliseconds);
    require(batch_size >= 0 || errno == EINTR, "wait for events");
    loop_now();
    allowance = WORK_ALLOWANCE;
}

void loop_turn(int64_t deadline)
{
    await_events(deadline);
    for (int i = 0; i < batch_size; i++) {
        struct watch *watch = batch[i].data.ptr;
        if (watch && watch->ready)
            watch->ready(watch);
    }
    batch_size = 0;
}

bool watch_for(struct watch *watch, uint32_t events)
{
    if (events == watch->events)
        return true;
    struct epoll_event event = {.events = events, .data.ptr = watch};
    int operation = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (epoll_ctl(poller, operation, watch->descriptor, &event) != 0) {
        require(errno == EPERM, "watch a descriptor");
        return false;
    }
    watch->events = events;
    for (int i = 0; !events && i < batch_size; i++)
        if (batch[i].data.ptr == watch)
            batch[i].data.ptr = NULL;
    return true;
}

void watch_open(struct watch *watch, int descriptor, void (*ready)(struct watch *watch))
{
    *watch = (struct watch){.descriptor = descriptor, .ready = ready};
    require(fcntl(descriptor, F_SETFL, O_NONBLOCK) == 0, "make a descriptor nonblocking");
    require(watch_for(watch, ready ? EPOLLIN : 0), "watch a file");
}

void watch_close(struct watch *watch)
{
    if (watch->descriptor < 0)
        return;
    watch_for(watch, 0);
    close(watch->descriptor);
    watch->descriptor = -1;
}

bool watch_write(struct watch *watch, struct queue *queue)
{
    struct reader pending = queue_contents(queue);
    ssize_t written = pending.left ? write(watch->descriptor, pending.next, pending.left) : 0;
    bool is_broken = written < 0 && errno != EAGAIN;
    size_t done = is_broken ? pending.left : (size_t)maximum(written, 0);
    queue_drop(queue, done);
    watch_for(watch, done < pending.left ? EPOLLOUT : 0);
    return !is_broken;
}
