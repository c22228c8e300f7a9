/* Of the threads that wait, one polls or sleeps and the others park, and each returns once its wait is over:
 * src/engine/wait.c. A peer ends the waits of threads 0 and 1 by packets, and a call from a fourth thread
 * ends that of thread 2.
 *
 * What the threads share is under the lock or sequentially consistent, so memory is plain here. The other
 * models cover the doorbell, which this one takes as a flag.
 */
#define THREADS 3
#define NOBODY THREADS

#define NOT_PARKED 0
#define PARKED_YIELDING 1
#define PARKED_ASLEEP 2

bit is_locked, is_announced;
bit has_arrived[THREADS], is_over[THREADS], is_waiting[THREADS], is_in_futex[THREADS];
byte is_parked[THREADS];
byte poller = NOBODY, sleeper = NOBODY;
hidden byte each, successor, is_anyone_coming;

inline unpark(thread)
{
    is_in_futex[thread] = is_in_futex[thread] && is_parked[thread] != PARKED_ASLEEP;
    is_parked[thread] = NOT_PARKED
}

inline wake_waiters()
{
    successor = NOBODY;
    is_anyone_coming = poller != NOBODY;
    for (each : 0 .. THREADS - 1) {
        if
        :: is_parked[each] != NOT_PARKED && is_over[each] -> unpark(each)
        :: else
        fi;
        is_anyone_coming = is_anyone_coming || (is_waiting[each] && is_parked[each] == NOT_PARKED);
        successor = (is_parked[each] != NOT_PARKED -> each : successor)
    }
    if
    :: successor != NOBODY && !is_anyone_coming -> unpark(successor)
    :: else
    fi;
    if
    :: sleeper != NOBODY && is_over[sleeper] -> is_announced = false
    :: else
    fi
}

inline lock()
{
    d_step { !is_locked; is_locked = true }
}

inline unlock()
{
    d_step { wake_waiters(); is_locked = false }
}

inline progress()
{
    d_step {
        has_progressed = has_arrived[0] != is_over[0] || has_arrived[1] != is_over[1];
        is_over[0] = has_arrived[0];
        is_over[1] = has_arrived[1]
    }
}

inline park()
{
    is_parked[_pid] = PARKED_YIELDING;
    unlock();
    is_parked[_pid] = (is_parked[_pid] == PARKED_YIELDING -> PARKED_ASLEEP : is_parked[_pid]);
    do
    :: is_parked[_pid] == NOT_PARKED -> break
    :: else ->
       is_in_futex[_pid] = is_parked[_pid] == PARKED_ASLEEP;
       !is_in_futex[_pid]
    od;
    lock()
}

inline sleep_once()
{
    is_announced = true;
    progress();
    if
    :: !has_progressed && !is_over[_pid] ->
       sleeper = _pid;
       unlock();
       !is_announced;
       lock();
       sleeper = NOBODY
    :: else
    fi;
    is_announced = false
}

inline poll_until_over()
{
    do
    :: progress();
       if
       :: is_over[_pid] -> break
       :: else
       fi;
       if
       :: d_step { wake_waiters() }
       :: unlock(); lock()
       fi;
       if
       :: !has_progressed -> sleep_once()
       :: true
       fi
    od
}

active [THREADS] proctype waiter()
{
    bit has_progressed;
    lock();
    is_waiting[_pid] = true;
    do
    :: poller != NOBODY && !is_over[_pid] -> park()
    :: else -> break
    od;
    if
    :: !is_over[_pid] -> poller = _pid; poll_until_over(); poller = NOBODY
    :: else
    fi;
    d_step { is_waiting[_pid] = false; has_progressed = false }
    unlock()
}

active proctype peer()
{
    d_step { has_arrived[0] = true; is_announced = false }
    d_step { has_arrived[1] = true; is_announced = false }
}

active proctype caller()
{
    lock();
    is_over[2] = true;
    unlock()
}
