/* A writer that sleeps because its ring is full is woken when there is room: shm_send in
 * src/transport/shm/ring_send.c, channel_publish_position in ring_receive.c, and sleep_once in
 * src/engine/wait.c.
 */
#define WRITER 0
#define READER 1
#define CPUS 2
#define SLEEPER WRITER

#define WRITTEN 0 /* stands for the stamps */
#define READ_POSITION 1
#define WRITER_WAITS 2
#define SENDERS 3
#define SLEEP 4
#define WORDS 5
#define LOADS(cpu, word) ((cpu) == WRITER || (word) != SENDERS)

#define CAPACITY 2
#define RECORDS 4

#include "memory.pml"
#include "doorbell.pml"

byte written;

inline write()
{
    if
    :: atomic { written < load(WRITER, READ_POSITION) + CAPACITY; acquire(WRITER) }
       atomic { release(WRITER); written++; store(WRITER, WRITTEN, written); has_sent = true }
    :: else -> acquire(WRITER)
    fi
}

inline poll()
{
    if
    :: load(WRITER, SENDERS) -> exchange(WRITER, SENDERS, 0, has_rung)
    :: else -> has_rung = false
    fi;
    has_sent = false;
    write();
    if
    :: !has_sent && !load(WRITER, WRITER_WAITS) ->
       store(WRITER, WRITER_WAITS, true);
       full_fence(WRITER); /* between the request and another look at the position */
       write()
    :: else
    fi
}

active proctype writer()
{
    bit has_rung, has_sent;
    do
    :: written == RECORDS -> break
    :: written < RECORDS -> poll()
    :: written < RECORDS && !has_sent ->
       announce_sleep();
       poll();
       if
       :: !has_rung && !has_sent -> sleep(false)
       :: else
       fi;
       announce_waking()
    od
}

active proctype reader()
{
    byte position, manner;
    do
    :: position == RECORDS -> break
    :: atomic { load(READER, WRITTEN) > position; acquire(READER); position++ }
       atomic { release(READER); store(READER, READ_POSITION, position) }
       full_fence(READER); /* between the position and the look at the request */
       if
       :: load(READER, WRITER_WAITS) ->
          store(READER, WRITER_WAITS, false);
          doorbell_ring(READER, 1)
       :: else
       fi
    od
}
