/* Delays between calls, and delays at any instruction within them. */
#pragma once

#include "chance.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

static _Thread_local int delay_odds; /* one call in so many is late; 0 for none */

static void sleep_microseconds(int microseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = microseconds * 1000L}, NULL);
}

/* The lengths straddle the times at which a waiting peer begins to yield, to sleep, and to sleep for good. */
static void dawdle(void)
{
    if (delay_odds == 0 || private_random(delay_odds) != 0)
        return;
    int manner = private_random(8);
    if (manner == 0) {
        sleep_microseconds(private_random(2) ? private_random(500) : private_random(2000));
    } else if (manner == 1) {
        sched_yield();
    } else {
        double end = MPI_Wtime() + 1e-8 * private_random(manner == 2 ? 50000 : 2000);
        while (MPI_Wtime() < end)
            continue;
    }
}

static void choose_delays(void)
{
    const int odds[] = {0, 0, 0, 8, 50, 400};
    delay_odds = odds[private_random(LENGTH_OF(odds))];
}

static void stall(int signal_number)
{
    (void)signal_number;
    int saved = errno;
    sleep_microseconds(20);
    errno = saved;
}

/* Stalls the process at this interval, or no longer if it is 0. System calls fail with EINTR meanwhile. */
static void interrupt_every(int microseconds)
{
    struct timeval interval = {.tv_usec = microseconds};
    CHECK_EQUAL(sigaction(SIGALRM, &(struct sigaction){.sa_handler = stall}, NULL), 0);
    CHECK_EQUAL(setitimer(ITIMER_REAL, &(struct itimerval){interval, interval}, NULL), 0);
}
