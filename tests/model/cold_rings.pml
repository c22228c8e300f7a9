/* A sleeping rank finds every sender that rings its doorbell: doorbell_ring and doorbell_answer in
 * src/node/doorbell.c. Sender 0 has a bit in `senders`, and sender 1 one in `more_senders`.
 */
#define RECEIVER 2 /* the senders are CPUs 0 and 1 */
#define CPUS 3
#define SLEEPER RECEIVER

#define WRITTEN(ring) (ring) /* stands for the stamps */
#define SENDERS 2
#define MORE_SENDERS 3
#define SLEEP 4
#define WORDS 5
#define LOADS(cpu, word) ((cpu) == RECEIVER || (word) == SLEEP)

#include "memory.pml"
#include "doorbell.pml"

bit has_received[2];

#define is_over (has_received[0] && has_received[1])

active [2] proctype sender()
{
    byte self = _pid - CPUS * WORDS, manner;
    store(self, WRITTEN(self), true);
    if
    :: self == 1 -> fetch_or(self, MORE_SENDERS, 1)
    :: else
    fi;
    doorbell_ring(self, (1 << self))
}

inline answer()
{
    exchange(RECEIVER, SENDERS, 0, marks);
    if
    :: marks & 1 -> has_received[0] = load(RECEIVER, WRITTEN(0))
    :: else
    fi;
    if
    :: marks & 2 && load(RECEIVER, MORE_SENDERS) ->
       exchange(RECEIVER, MORE_SENDERS, 0, marks);
       has_received[1] = load(RECEIVER, WRITTEN(1))
    :: else
    fi;
    marks = 0
}

active proctype receiver()
{
    byte marks;
    do
    :: is_over -> break
    :: !is_over && load(RECEIVER, SENDERS) -> answer()
    :: !is_over ->
       announce_sleep();
       if
       :: load(RECEIVER, SENDERS) -> answer()
       :: else -> sleep(false)
       fi;
       announce_waking()
    od
}
