/* The transport over UCX, for RDMA networks.
 *
 * Two processes first meet over TCP, which finds the route and proves the secret. Its handshake carries each
 * side's offer, so both come to the same choice. If that is UCX, at once or after a path test (path_test.c),
 * packets go by an endpoint (endpoint.h), and the connection stays to tell how the other ends. Otherwise this
 * transport just passes packets to TCP.
 */
#pragma once

#include "transport/transport.h"

extern INTERNAL const struct transport ucx_transport;

enum ucx_offer {
    UCX_UNABLE,
    UCX_ABLE,  /* UCX has started on an RDMA port */
    UCX_NAMED, /* in DUNLIN_TRANSPORTS */
};

/* Starts UCX, if this process would use it and hasn't yet. */
enum ucx_offer ucx_own_offer(void);

/* How often this process has begun to send to a peer over UCX. */
extern INTERNAL uint64_t ucx_connections;

/* What a connection asks of its endpoint. All of these accept NULL, for a connection that has none. */
struct ucx_endpoint;

bool ucx_endpoint_is_sending(const struct ucx_endpoint *endpoint);

/* Whether all that a rank of this job sent before it finalized has been delivered. */
bool ucx_endpoint_is_drained(const struct ucx_endpoint *endpoint);

/* The other process has ended in order. What it sent is still delivered. */
void ucx_endpoint_stop_sending(struct ucx_endpoint *endpoint);

/* The other process is lost. Closes the endpoint, so that UCX lets go of the program's buffers. */
void ucx_endpoint_cut(struct ucx_endpoint *endpoint);

/* Delivers the messages that UCX holds, for this endpoint among others. */
void ucx_endpoint_catch_up(struct ucx_endpoint *endpoint);

void ucx_endpoint_destroy(struct ucx_endpoint *endpoint);
