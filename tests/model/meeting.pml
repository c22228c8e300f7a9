/* All members of a meeting learn the same outcome, and the right result if it was held, whoever cancels it and
 * whenever. Each change of the agenda is a sequentially consistent exchange, so memory is modelled as ordered.
 */
#define MEMBERS 3
#define MEETINGS 3

byte open, arrivals, outcomes;
byte seats[MEMBERS];
byte result;
byte by_messages[MEETINGS]; /* the members that have turned to messages */
bool was_held[MEETINGS];

inline conclude_open(is_held)
{
    open++;
    arrivals = 0;
    outcomes = outcomes << 1 | is_held
}

inline conclude(is_held)
{
    atomic {
        if
        :: open == number -> conclude_open(is_held)
        :: else
        fi
    }
}

inline attend()
{
    seats[_pid] = number + 1;
    atomic { arrivals = arrivals + (open == number); is_last = open == number && arrivals == MEMBERS }
    if
    :: is_last ->
       result = seats[0] + seats[1] + seats[2];
       conclude(1)
    :: !is_last && open != number
    :: !is_last -> conclude(0)
    fi
}

active [MEMBERS] proctype member()
{
    byte number;
    bool is_last;
    for (number : 0 .. MEETINGS - 1) {
        attend();
        if
        :: outcomes >> (open - number - 1) & 1 ->
           assert(result == MEMBERS * (number + 1) && by_messages[number] == 0);
           was_held[number] = true
        :: else ->
           atomic { assert(!was_held[number]); by_messages[number]++ }
           by_messages[number] == MEMBERS
        fi
    }
}
