/* Sleeping and waking, as in src/node/doorbell.c. A model defines the words SLEEP and SENDERS, and
 * SLEEPER, the CPU that sleeps. A lost wake-up leaves it asleep for ever: to spin, an invalid end state.
 */
#define SLEEP_NOT 0
#define SLEEP_ON_FUTEX 1
#define SLEEP_IN_EPOLL 2

byte sleep_manner; /* private to the sleeper */
bit is_in_futex;
bit has_bell_edge;

inline wake_if_asleep(cpu)
{
    if
    :: load(cpu, SLEEP) == SLEEP_NOT
    :: else ->
       exchange(cpu, SLEEP, SLEEP_NOT, manner);
       d_step {
           is_in_futex = is_in_futex && manner != SLEEP_ON_FUTEX;
           has_bell_edge = has_bell_edge || manner == SLEEP_IN_EPOLL;
           manner = SLEEP_NOT
       }
    fi
}

inline doorbell_ring(cpu, mark)
{
    fetch_or(cpu, SENDERS, mark);
    wake_if_asleep(cpu)
}

inline doorbell_wake(cpu)
{
    full_fence(cpu); /* between publishing and reading the announcement */
    wake_if_asleep(cpu)
}

inline announce_sleep()
{
    if
    :: sleep_manner = SLEEP_ON_FUTEX
    :: sleep_manner = SLEEP_IN_EPOLL
    fi;
    store(SLEEPER, SLEEP, sleep_manner);
    full_fence(SLEEPER); /* between the announcement and the last look */
}

inline sleep(has_timeout)
{
    atomic {
        full_fence(SLEEPER);
        is_in_futex = sleep_manner == SLEEP_ON_FUTEX && memory[SLEEP] == SLEEP_ON_FUTEX
    }
    if
    :: sleep_manner == SLEEP_ON_FUTEX && !is_in_futex
    :: d_step { sleep_manner == SLEEP_IN_EPOLL && has_bell_edge; has_bell_edge = false }
    :: d_step { has_timeout; is_in_futex = false }
    fi
}

inline announce_waking()
{
    atomic { store(SLEEPER, SLEEP, SLEEP_NOT); sleep_manner = SLEEP_NOT }
    full_fence(SLEEPER)
}
