/* A rank that sleeps gets every record of a ring that is by turns hot, cooling and cold:
 * src/transport/shm/ring_receive.c, and sleep_once in src/engine/wait.c.
 * The one assumption about time is in `clock`.
 */
#define SENDER 0
#define RECEIVER 1
#define CPUS 2
#define SLEEPER RECEIVER

#define WRITTEN 0 /* stands for the stamps */
#define IS_POLLED 1
#define SENDERS 2
#define SLEEP 3
#define WORDS 4
#define LOADS(cpu, word) ((cpu) == RECEIVER || (word) != SENDERS)

#define RECORDS 3

#include "memory.pml"
#include "doorbell.pml"

#define COLD 0
#define HOT 1
#define COOLING 2

byte received, heat;
bit is_grace_over, is_drowsy, has_progressed;

active proctype sender()
{
    byte written, manner;
    do
    :: written == RECORDS -> break
    :: atomic { written < RECORDS; release(SENDER); written++; store(SENDER, WRITTEN, written) }
       if
       :: !load(SENDER, IS_POLLED) -> doorbell_ring(SENDER, 1)
       :: else
       fi
    od
}

/* At some instant of a grace period, the stores that the sender has made so far have arrived, and it has
 * seen those that are in memory. */
active proctype clock()
{
end:
    do
    :: d_step {
           heat == COOLING && !is_grace_over && is_drained(SENDER) && !is_stale(RECEIVER, WRITTEN) &&
               !is_stale(SENDER, IS_POLLED);
           is_grace_over = true
       }
    od
}

inline cool()
{
    if
    :: heat == HOT ->
       store(RECEIVER, IS_POLLED, false);
       full_fence(RECEIVER); /* before the grace period starts */
       heat = COOLING
    :: else
    fi;
    if
    :: d_step { heat == COOLING && is_grace_over; heat = COLD; is_grace_over = false }
       if
       :: load(RECEIVER, WRITTEN) != received -> doorbell_ring(RECEIVER, 1)
       :: else
       fi
    :: else
    fi
}

inline drain()
{
    atomic {
        has_progressed = has_progressed || received != load(RECEIVER, WRITTEN);
        received = load(RECEIVER, WRITTEN);
        acquire(RECEIVER)
    }
}

inline poll()
{
    if
    :: heat != COLD -> drain()
    :: else
    fi;
    if
    :: load(RECEIVER, SENDERS) ->
       exchange(RECEIVER, SENDERS, 0, has_progressed);
       drain();
       if
       :: atomic { !is_drowsy; store(RECEIVER, IS_POLLED, true); heat = HOT; is_grace_over = false }
       :: true /* it is about to sleep, or has no room for another hot ring */
       fi
    :: else
    fi
}

active proctype receiver()
{
    byte manner;
    do
    :: received == RECORDS -> break
    :: received < RECORDS -> poll(); has_progressed = false
    :: received < RECORDS -> cool() /* to make room for another ring */
    :: atomic { received < RECORDS; is_drowsy = true }
       cool();
       announce_sleep();
       poll();
       if
       :: !has_progressed -> sleep(heat != COLD)
       :: else -> has_progressed = false
       fi;
       announce_waking();
       is_drowsy = false
    od
}
