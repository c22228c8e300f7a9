/* The transport to every process that does not map this job's segment: TCP between hosts, and pipes in shared
 * memory between the jobs of one host. It connects on first use, to the process's network address.
 *
 * Whoever holds a process's network address may call it, and is answered over that connection without a
 * network address of its own. A process that cannot be reached, or is lost, fails through peer_fail. One that
 * finalizes does not.
 *
 * A connection is made by net/connect.c and net/listener.c, which meet in net/handshake_socket.c. It then
 * belongs to a connection (net/connection.c), and carries frames (net/framing.c) over a stream of bytes
 * (net/socket_stream.c).
 */
#pragma once

#include "transport/transport.h"

extern INTERNAL const struct transport tcp_transport;

/* Starts to listen, unless this process does already. */
int net_own_address(struct packed_address *packed_address);

/* The size of a short network address with its terminator, at most. */
enum { ADDRESS_TEXT_LIMIT = 192 };

/* This process's name and network address as letters, digits, '-' and '_', with as many of its addresses as
 * fit. */
int net_own_address_text(char text[ADDRESS_TEXT_LIMIT]);

/* Finds the process that `length` characters name, and sets its network address unless it has one, so that
 * sending to it dials it. The caller releases process->job. Any other text is an MPI_ERR_PORT. */
int net_read_address_text(const char *text, size_t length, struct process *process);
