/* The sockets on which this process listens, and the server's side of the handshake. */
#pragma once

#include "net/address.h"

/* Valid once listener_start has succeeded. */
extern INTERNAL struct net_address own_net_address;

/* Does nothing the second time. */
int listener_start(void);

/* Closes the process's other handshakes once it has a connection. One of them may hold a proof that it has
 * given up on, which would pass for a new connection after this one has closed. */
void listener_close_handshakes(struct process process);
