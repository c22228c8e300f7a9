/* A rank that sleeps until a word changes is woken by whoever changes it and calls node_wake, as a rank that
 * gives up a window's lock does.
 */
#define WAKER 0
#define SLEEPER 1
#define CPUS 2

#define AWAITED 0
#define SLEEP 1
#define WORDS 2
#define LOADS(cpu, word) true

#define CHANGES 3

#include "memory.pml"
#include "doorbell.pml"

active proctype waker()
{
    byte change, manner;
    for (change : 1 .. CHANGES) {
        store(WAKER, AWAITED, change);
        doorbell_wake(WAKER)
    }
}

active proctype sleeper()
{
    do
    :: load(SLEEPER, AWAITED) == CHANGES -> break
    :: else ->
       announce_sleep();
       if
       :: load(SLEEPER, AWAITED) != CHANGES -> sleep(false)
       :: else
       fi;
       announce_waking()
    od
}
