/* The TCP ports that a process holds: any that the kernel picks, or those of DUNLIN_PORTS. One socket serves
 * IPv4 and IPv6, unless there is no IPv6. */
#pragma once

#include "os/compiler.h"

/* Gives a listening socket that does not block. */
int tcp_port_listen(int *descriptor, uint16_t *port);

/* The same at a given port, whatever DUNLIN_PORTS is. Returns the socket, or -1 with errno set. */
int tcp_port_listen_at(int port);

/* Finds a second port, at which this host's kernel answers even while the accept queue of `listening_port` is
 * full. It may keep a descriptor for good. */
int tcp_port_for_pings(uint16_t listening_port, uint16_t *port);
