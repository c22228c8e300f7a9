/* The transport over UCX, for RDMA networks.
 *
 * Two processes first meet over TCP, which finds the route and proves the secret. Its handshake carries each
 * side's offer, so both come to the same choice. If that is UCX, at once or after a trial (path_test.c),
 * packets go by a line (endpoint.h), and the connection stays to tell how the other ends. Otherwise this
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

/* What a channel asks of its line. All of these accept NULL, for a channel that has none. */
struct ucx_line;

bool ucx_line_is_sending(const struct ucx_line *line);

/* Whether all that a rank of this job sent before it finalized has been delivered. */
bool ucx_line_is_drained(const struct ucx_line *line);

/* The other process has ended in order. What it sent is still delivered. */
void ucx_line_stop_sending(struct ucx_line *line);

/* The other process is lost. Closes the endpoint, so that UCX lets go of the program's buffers. */
void ucx_line_cut(struct ucx_line *line);

/* Delivers the messages that UCX holds, for this line among others. */
void ucx_line_catch_up(struct ucx_line *line);

void ucx_line_destroy(struct ucx_line *line);
