/* The transport over UCX, for RDMA networks.
 *
 * Two processes first meet over TCP, which finds the route and proves the secret. Its handshake carries each
 * side's offer, so both come to the same choice. If that is UCX, each sends its worker's address as its only
 * packet there, and the connection stays to tell when the other is lost. Otherwise this transport just passes
 * packets to TCP.
 */
#pragma once

#include "transport/transport.h"

extern INTERNAL const struct transport ucx_transport;

enum ucx_offer {
    UCX_UNABLE,
    UCX_ABLE,  /* it has an RDMA device, and UCX has started */
    UCX_NAMED, /* in DUNLIN_TRANSPORTS */
};

/* Starts UCX, if this process would use it and hasn't yet. */
enum ucx_offer ucx_own_offer(void);

static inline bool ucx_is_chosen(enum ucx_offer own, enum ucx_offer other, bool is_on_one_host)
{
    return own != UCX_UNABLE && other != UCX_UNABLE &&
           (own == UCX_NAMED || other == UCX_NAMED || !is_on_one_host);
}

/* A connection's state here. Accepts NULL. */
struct ucx_line;
void ucx_line_destroy(struct ucx_line *line);
