/* The shared-memory transport, between the ranks of a job on one host. It also carries what a process sends
 * to itself, so it is always there, and the engine calls it directly where a call through the table would
 * cost time. */
#pragma once

#include "transport/transport.h"

extern INTERNAL const struct transport shm_transport;

/* How much of the node's memory it needs. */
int64_t shm_lay_out(void);

bool shm_poll(void);

/* Tells a peer that doesn't poll this process's ring that there is something in it. */
void shm_ring_doorbell(struct peer *peer);

/* Whether a local peer has stopped using MPI, and all that it sent has been delivered. After a no, this
 * process is woken when that changes. */
bool shm_has_left(const struct peer *peer);

/* A local peer has died: delivers what it had sent. */
void shm_drop_dead(struct peer *peer);
