/* The messages of fault tolerance (ULFM): between a rank and mpiexec's failure coordinator or, under other
 * launchers, between ranks.
 *
 * A message is its kind and the fields below (wire/codec.h). It has any length, and travels in a PACKET_FAULT
 * or in several CONTROL_FAULT_MESSAGE parts. It takes effect only once it is complete, so a rank that dies
 * has sent all of it or nothing. "comm" is the receiver's 8-byte id of a communicator, and "members" is an
 * array of struct member_range that runs to the end of the message.
 */
#pragma once

#include "wire/codec.h"
#include "wire/control_protocol.h"
#include "wire/names.h"

enum fault_message_kind {
    /* To mpiexec. */
    FAULT_MESSAGE_REGISTER,  /* whether the rank is connected to its parents, if any */
    FAULT_MESSAGE_CLOSE_ALL, /* lanes, members */
    FAULT_MESSAGE_VOTE,      /* sequence, position among the members, ballot, members */

    /* To a rank. */
    FAULT_MESSAGE_DEATH,    /* number, job id, job size, rank, description */
    FAULT_MESSAGE_CLOSE,    /* comm, lanes */
    FAULT_MESSAGE_RESULT,   /* comm, sequence, the ballots of the survivors */
    FAULT_MESSAGE_DECLINED, /* comm, sequence: another launcher started some of the members */
    FAULT_MESSAGE_BALLOT,   /* comm, sequence, ballot: to the first member, which counts without mpiexec */
};

/* Members that are consecutive ranks of one job, and have the same id for the communicator. */
struct member_range {
    struct job_id job;
    int32_t first;
    int32_t count;
    uint64_t comm;
};

static inline struct writer fault_message_of(enum fault_message_kind kind)
{
    struct writer message = {0};
    put_number(&message, kind);
    return message;
}

/* Takes the next part from a message that is not empty, as a CONTROL_FAULT_MESSAGE. */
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

/* Appends the fields of a CONTROL_FAULT_MESSAGE to the parts so far. True if it was the last part. */
static inline bool fault_message_add_part(struct writer *parts, struct reader *fields)
{
    bool is_last = get_number(fields, false, true);
    put_raw(parts, fields->next, fields->left);
    return is_last;
}
