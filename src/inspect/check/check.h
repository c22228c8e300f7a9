/* mpiexec --check: the checks that cost time. They cover messages between the ranks of one job. */
#pragma once

#include "engine/packet.h"

void check_start(void);

/* Reports what was left behind. */
void check_finish(void);

/* The remainder is for the files that make up the checks. */

/* The type of a PACKET_CHECK. */
enum check_packet {
    CHECK_LABEL, /* precedes each message (receives.h) */
    CHECK_TAKEN, /* a receive has matched the send that the tokens name (sends.h) */
    CHECK_PROBE, /* these two look for a cycle (send_cycles.h) */
    CHECK_CONFIRM,
};

/* Whether no other thread can make a call while this one waits. */
bool check_is_only_caller(void);

/* Where the payload came from the datatype that this call was given, makes that its layout. */
void payload_keep_type(struct payload *payload);

/* The reverse, for a contiguous layout. Neither counts references. */
struct payload payload_without_type(const struct payload *payload);

enum { ENVELOPE_TEXT_LIMIT = 256 };

/* As in "8 bytes from rank 0 to rank 1 with tag 5 on MPI_COMM_WORLD". */
void envelope_describe(char text[ENVELOPE_TEXT_LIMIT], int64_t bytes, int source, int dest, int tag,
                       const struct comm *comm);
