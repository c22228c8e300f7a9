/* The ring of src/transport/ring.h, with no end to its traffic: the reader gets every record once,
 * whole and in order.
 *
 * A record takes one line or two. Of a line the model keeps the first word, which is a stamp or part of a
 * body. Bodies look like stamps of the next lap. There are two lap numbers, so they wrap.
 */
#define WRITER 0
#define READER 1
#define CPUS 2

#define CAPACITY 4
#define POSITIONS (2 * CAPACITY)
#define PUBLISH_EVERY 2

#define FIRST_WORD(line) (line) /* there is one more, in the slack */
#define READ_POSITION (CAPACITY + 1)
#define WORDS (READ_POSITION + 1)
#define LOADS(cpu, word) ((cpu) == WRITER || (word) != READ_POSITION)

#include "memory.pml"

#define line_of(position) ((position) % CAPACITY)
#define lap_of(position) ((position) / CAPACITY % 2 + 1)
#define stamp_of(position, lines) (lap_of(position) * 4 + (lines))
#define stamp_lap(stamp) ((stamp) / 4)
#define stamp_lines(stamp) ((stamp) % 4)
#define next_lap(position) ((position) - line_of(position) + CAPACITY)
#define next_position(position, lines) \
    ((line_of(position) + (lines) < CAPACITY -> position + (lines) : next_lap(position)) % POSITIONS)
#define distance(from, to) (((to) + POSITIONS - (from)) % POSITIONS)

#define body_at(position) stamp_of((position) + CAPACITY, 1)

byte written; /* the writer's position, which the reader uses only to check itself */

active proctype writer()
{
    byte known_read, lines, next;
    do
    :: atomic {
           select (lines : 1 .. 2);
           next = next_position(written, lines)
       }
       do
       :: distance(known_read, written) + lines <= CAPACITY - 1 -> break
       :: else ->
          atomic {
              load(WRITER, READ_POSITION) != known_read;
              known_read = load(WRITER, READ_POSITION);
              acquire(WRITER)
          }
       od;
       atomic {
           if
           :: lines == 2 -> store(WRITER, FIRST_WORD(line_of(written) + 1), body_at(written))
           :: else
           fi;
           if
           :: stamp_lap(load(WRITER, FIRST_WORD(line_of(next)))) == lap_of(next) ->
              store(WRITER, FIRST_WORD(line_of(next)), 0)
           :: else
           fi
       }
       atomic {
           release(WRITER); /* the record before its stamp */
           store(WRITER, FIRST_WORD(line_of(written)), stamp_of(written, lines));
           written = next
       }
    od
}

active proctype reader()
{
    byte position, published, lines, value;
    do
    :: atomic {
           stamp_lap(load(READER, FIRST_WORD(line_of(position)))) == lap_of(position);
           lines = stamp_lines(load(READER, FIRST_WORD(line_of(position))));
           acquire(READER); /* the stamp before its record */
       }
       atomic {
           assert(position != written);
           if
           :: lines == 2 ->
              load_plain(READER, FIRST_WORD(line_of(position) + 1), value);
              assert(value == body_at(position))
           :: else
           fi;
           position = next_position(position, lines);
           value = 0;
           lines = 0
       }
       if
       :: distance(published, position) >= PUBLISH_EVERY ->
          atomic {
              release(READER); /* the use of records before their reuse */
              store(READER, READ_POSITION, position);
              published = position
          }
          full_fence(READER)
       :: else
       fi
    od
}
