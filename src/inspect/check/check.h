/* mpiexec --check: correctness checks that are too slow to be always on. They cover messages within one
 * job. */
#pragma once

#include "engine/packet.h"

void check_start(void);

/* Reports unreceived messages and leaked objects. */
void check_finish(void);

/* The rest is private to this folder. */

/* The type of a PACKET_CHECK. */
enum check_packet {
    CHECK_METADATA, /* precedes each message (receives.h) */
    CHECK_MATCHED,  /* a receive has matched the held send that the header names (sends.h) */
    CHECK_PROBE,    /* these two look for a cycle (send_cycles.h) */
    CHECK_CONFIRM,
};

/* Whether no other thread can make a call while this one waits. */
bool check_is_only_caller(void);

/* Whether its layout is the program's datatype. A contiguous payload has none, or on a GPU MPI_BYTE. */
bool payload_has_type(const struct payload *payload);

/* Gives a contiguous payload the current call's datatype as its layout, so that types can be compared. */
void payload_keep_type(struct payload *payload);

/* The reverse, for a contiguous layout. Neither function changes reference counts. */
struct payload payload_without_type(const struct payload *payload);

enum { ENVELOPE_TEXT_LIMIT = 256 };

/* As in "8 bytes from rank 0 to rank 1 with tag 5 on MPI_COMM_WORLD". */
void envelope_describe(char text[ENVELOPE_TEXT_LIMIT], int64_t bytes, int source, int dest, int tag,
                       const struct comm *comm);
