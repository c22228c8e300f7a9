/* The messages about faults: between a rank and mpiexec's arbiter, or between ranks that have no arbiter.
 *
 * A parcel is its kind and the fields below (wire/codec.h). It has any length, and travels in a PACKET_FAULT
 * or in CONTROL_PARCEL messages. It counts only once it is whole, so a rank that dies has said all of it or
 * none. "comm" is the receiver's id of a communicator, as 8 bytes, and "roster" is struct stretch to the
 * parcel's end.
 */
#pragma once

#include "boot/job.h"
#include "wire/codec.h"
#include "wire/control_protocol.h"

enum parcel_kind {
    /* To mpiexec. */
    PARCEL_ENLIST,    /* whether the rank is connected to its parents, if any */
    PARCEL_CLOSE_ALL, /* lanes, roster */
    PARCEL_VOTE,      /* sequence, position in the roster, ballot, roster */

    /* To a rank. */
    PARCEL_DEATH,    /* number, job id, job size, rank, description */
    PARCEL_CLOSE,    /* comm, lanes */
    PARCEL_VERDICT,  /* comm, sequence, the ballots of all who live */
    PARCEL_DECLINED, /* comm, sequence: another launcher started some of the members */
    PARCEL_BALLOT,   /* comm, sequence, ballot: to the first member, who then counts in mpiexec's place */
};

/* Members that are consecutive ranks of one job, and have the same id for the communicator. */
struct stretch {
    struct job_id job;
    int32_t first;
    int32_t count;
    uint64_t comm;
};

static inline struct writer parcel_of(enum parcel_kind kind)
{
    struct writer parcel = {0};
    put_number(&parcel, kind);
    return parcel;
}

/* Takes the next message off a parcel that is not empty. */
static inline struct writer parcel_take_part(struct reader *rest)
{
    size_t length = minimum((int64_t)rest->left, CONTROL_REPLY_LIMIT - 2 * sizeof(int32_t));
    struct writer message = {0};
    put_number(&message, CONTROL_PARCEL);
    put_number(&message, length == rest->left);
    put_raw(&message, rest->next, length);
    *rest = reader_of(rest->next + length, rest->left - length);
    return message;
}

/* Adds the fields of such a message to the parts so far. True if the parcel is whole. */
static inline bool parcel_add_part(struct writer *parts, struct reader *fields)
{
    bool is_last = get_number(fields, false, true);
    put_raw(parts, fields->next, fields->left);
    return is_last;
}
