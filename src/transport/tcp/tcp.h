/* The transport to every process that no other reaches. It sends its packets on the connection (net/net.h):
 * over TCP between hosts, and through pipes in shared memory between the jobs of one host. */
#pragma once

#include "transport/transport.h"

extern INTERNAL const struct transport tcp_transport;
