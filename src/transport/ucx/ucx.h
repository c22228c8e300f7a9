/* The transport over UCX, for RDMA networks.
 *
 * It is a fabric in the sense of net/callbacks.h: the connection between two processes settles that both
 * offer UCX, and later tells how the other ends. Their packets go by an endpoint (endpoint.h), at once if TCP
 * is ruled out, and otherwise after a path test (path_test.c). Each packet is one active message. A long
 * message is fetched by a get (remote_access.c).
 */
#pragma once

#include "transport/transport.h"

extern INTERNAL const struct transport ucx_transport;

/* How often this process has begun to send to a peer over UCX. */
extern INTERNAL uint64_t ucx_connections;
