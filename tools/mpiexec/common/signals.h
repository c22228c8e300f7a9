/* The signals that mpiexec passes on. A set has bit N - 1 for signal N, as the masks in /proc do. */
#pragma once

#include <signal.h>

#include "os/compiler.h"

static inline uint64_t signal_bit(int number)
{
    return UINT64_C(1) << (number - 1);
}

static inline bool signal_ends_job(int number)
{
    return number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

/* Those with which users and schedulers tell a program something, such as that its time is nearly up. */
static inline uint64_t signals_that_notify(void)
{
    uint64_t set = signal_bit(SIGUSR1) | signal_bit(SIGUSR2) | signal_bit(SIGALRM) | signal_bit(SIGVTALRM) |
                   signal_bit(SIGURG) | signal_bit(SIGXCPU) | signal_bit(SIGPWR) | signal_bit(SIGABRT);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        set |= signal_bit(number);
    return set;
}

/* Those that a scheduler may send to every process of a job, and that mpiexec's own must therefore survive.
 */
static inline uint64_t signals_from_schedulers(void)
{
    return signals_that_notify() | signal_bit(SIGINT) | signal_bit(SIGTERM) | signal_bit(SIGHUP) |
           signal_bit(SIGQUIT);
}
