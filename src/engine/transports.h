/* The transports as a whole: which there are, and which of them reaches a peer. */
#pragma once

#include "transport/transport.h"

/* Opens the node's memory, the transports and the network. They stay open until the process ends. */
int transports_open(void);

/* Sets peer->transport. */
int transports_choose(struct peer *peer);

/* True if anything happened. */
bool transports_poll(void);

/* Whether the peer has stopped using MPI, and all that it sent has been delivered. After a no, this process
 * is woken when that changes. */
bool transports_has_left(const struct peer *peer);

/* The peer has died: delivers what it had sent, and nothing after that. */
void transports_drop_dead(struct peer *peer);

/* The three steps of a sleep, of which the second needs no lock. The first returns the longest time for it.
 */
int64_t transports_prepare_sleep(void);
void transports_sleep(int64_t timeout);
void transports_wake_up(void);
