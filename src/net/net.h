/* What all network transports share: addresses, connecting, the handshake, and noticing how a peer ends.
 *
 * Two processes that talk have one connection (connection.h), made on first use: a TCP socket, or pipes in
 * shared memory between the jobs of one host. It proves who they are, settles which transport carries their
 * packets, and tells a death from an orderly exit. The TCP transport sends its packets on that connection.
 * Ranks of one job that a fabric joins need no socket: their connection lies on the fabric.
 *
 * Whoever holds a process's address may connect to it, and is answered without an address of its own.
 */
#pragma once

#include "net/address.h"

/* Listens and publishes this rank's address, if the job has ranks beyond the node. The transports are open.
 */
int net_open(void);

/* Starts to listen, unless this process does already. */
int net_own_address(struct packed_address *packed_address);

/* This process's name and address as letters, digits, '-' and '_', with as many IP addresses as fit. */
int net_own_address_text(char text[ADDRESS_TEXT_LIMIT]);

/* Finds the process that `length` characters name, and sets its address unless it has one, so that sending to
 * it connects. The caller releases process->job. Any other text is an MPI_ERR_PORT. */
int net_read_address_text(const char *text, size_t length, struct process *process);

/* Whether everything that was sent will arrive even if this process exits now. With `is_last` the library is
 * stopping, and a yes also means that peers will not take the exit for a failure. A packet that is sent later
 * undoes either. */
bool net_is_flushed(bool is_last);

/* The library starts again after its last flush. */
void net_resume(void);

/* Whether a rank of this job has finalized, and all that it sent has been delivered. A stream tells that only
 * once the rank has exited. */
bool net_has_left(struct process process);

/* The engine is about to free its peer. */
void net_forget(struct process process);

/* The process has died: delivers what it had sent, and nothing after that. */
void net_drop_dead(struct process process);
