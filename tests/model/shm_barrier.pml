/* The shared-memory barrier of src/coll/shm/shm_barrier.c. All members learn the same outcome, and the right
 * result if the barrier completed, whoever cancels it and whenever. Each change of its state is a
 * sequentially consistent exchange, so memory is modelled as ordered.
 */
#define MEMBERS 3
#define BARRIERS 3

byte open, arrivals, outcomes;
byte slots[MEMBERS];
byte result;
byte by_messages[BARRIERS]; /* the members that have turned to messages */
bool has_completed[BARRIERS];

inline conclude_open(is_complete)
{
    open++;
    arrivals = 0;
    outcomes = outcomes << 1 | is_complete
}

inline conclude(is_complete)
{
    atomic {
        if
        :: open == number -> conclude_open(is_complete)
        :: else
        fi
    }
}

inline arrive()
{
    slots[_pid] = number + 1;
    atomic { arrivals = arrivals + (open == number); is_last = open == number && arrivals == MEMBERS }
    if
    :: is_last ->
       result = slots[0] + slots[1] + slots[2];
       conclude(1)
    :: !is_last && open != number
    :: !is_last -> conclude(0)
    fi
}

active [MEMBERS] proctype member()
{
    byte number;
    bool is_last;
    for (number : 0 .. BARRIERS - 1) {
        arrive();
        if
        :: outcomes >> (open - number - 1) & 1 ->
           assert(result == MEMBERS * (number + 1) && by_messages[number] == 0);
           has_completed[number] = true
        :: else ->
           atomic { assert(!has_completed[number]); by_messages[number]++ }
           by_messages[number] == MEMBERS
        fi
    }
}
