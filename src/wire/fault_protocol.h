/* The messages about faults: between a rank and mpiexec's failure coordinator, or between ranks that have no
 * failure coordinator.
 *
 * A fault message is its kind and the fields below (wire/codec.h). It has any length, and travels in a
 * PACKET_FAULT or in CONTROL_FAULT_MESSAGE messages. It counts only once it is whole, so a rank that dies has
 * said all of it or none. "comm" is the receiver's id of a communicator, as 8 bytes, and "roster" is struct
 * stretch to the fault message's end.
 */
#pragma once

#include "wire/codec.h"
#include "wire/control_protocol.h"
#include "wire/names.h"

enum fault_message_kind {
    /* To mpiexec. */
    FAULT_MESSAGE_ENLIST,    /* whether the rank is connected to its parents, if any */
    FAULT_MESSAGE_CLOSE_ALL, /* lanes, roster */
    FAULT_MESSAGE_VOTE,      /* sequence, position in the roster, ballot, roster */

    /* To a rank. */
    FAULT_MESSAGE_DEATH,    /* number, job id, job size, rank, description */
    FAULT_MESSAGE_CLOSE,    /* comm, lanes */
    FAULT_MESSAGE_VERDICT,  /* comm, sequence, the ballots of all who live */
    FAULT_MESSAGE_DECLINED, /* comm, sequence: another launcher started some of the members */
    FAULT_MESSAGE_BALLOT,   /* comm, sequence, ballot: to the first member, who then counts in mpiexec's place
                             */
};

/* Members that are consecutive ranks of one job, and have the same id for the communicator. */
struct stretch {
    struct job_id job;
    int32_t first;
    int32_t count;
    uint64_t comm;
};

static inline struct writer fault_message_of(enum fault_message_kind kind)
{
    struct writer fault_message = {0};
    put_number(&fault_message, kind);
    return fault_message;
}

/* Takes the next message off a fault message that is not empty. */
static inline struct writer fault_message_take_part(struct reader *rest)
{
    size_t length = minimum((int64_t)rest->left, CONTROL_REPLY_LIMIT - 2 * sizeof(int32_t));
    struct writer message = {0};
    put_number(&message, CONTROL_FAULT_MESSAGE);
    put_number(&message, length == rest->left);
    put_raw(&message, rest->next, length);
    *rest = reader_of(rest->next + length, rest->left - length);
    return message;
}

/* Adds the fields of such a message to the parts so far. True if the fault message is whole. */
static inline bool fault_message_add_part(struct writer *parts, struct reader *fields)
{
    bool is_last = get_number(fields, false, true);
    put_raw(parts, fields->next, fields->left);
    return is_last;
}
