/* How the engine's files work together to move a message. wire/packet_header.h lists the packets.
 *
 * A message up to its transport's eager limit goes in one packet. A longer one goes by rendezvous, and so
 * does a synchronous one, and every one to a peer that has asked for a pause.
 */
#pragma once

#include "engine/packet.h"
#include "engine/request.h"

/* send.c */

/* Fills peer->transmission with the request's next packet. */
void send_load(struct peer *peer, struct request *request);

/* For when the transport has taken that packet. */
enum send_stage { SEND_HAS_MORE, SEND_AWAITS_RECEIVER, SEND_HAS_ENDED };
enum send_stage send_advance(const struct peer *peer, struct request *request);

/* matching.c */

void packet_arrived(struct peer *peer, const struct header *header, const void *body, int64_t length);
void receive_begin_eager(struct peer *peer, const struct header *header, int64_t length);
packet_handler receive_request_to_send;

/* Ends a posted receive without a message. */
void receive_withdraw(struct request *request, int error);

/* rendezvous_send.c */

/* The request to send, as a packet's body. It lasts until the next call for that peer. */
struct payload rendezvous_request_to_send(struct peer *peer, struct request *send);

/* Ends a send that is queued, or whose receiver has yet to answer. */
void rendezvous_end_send(struct request *send, int error);

packet_handler rendezvous_clear_to_send, rendezvous_finish;

/* rendezvous_receive.c */

/* Gets the data of a matched receive. */
void rendezvous_start(struct request *receive, const struct request_to_send *request_to_send);
void rendezvous_begin_data(struct peer *peer, const struct header *header, int64_t length);
packet_handler rendezvous_no_data;

/* The request that a packet from the peer names, or NULL if it has failed or was cancelled meanwhile. */
struct request *rendezvous_find(const struct peer *peer, uint32_t token, enum request_state state);

/* NULL unless the peer's transport could move this payload by a get. */
const struct remote_access *rendezvous_access_to(const struct peer *peer, const struct payload *payload);

/* cancel.c */

packet_handler cancel_requested, cancel_confirmed;

/* packet.c */

/* Sends a packet that no caller waits for. A failure fails the peer. */
void packet_reply(struct peer *peer, const struct header *header, const void *body, int64_t length);

/* Acts on any whole packet but an eager message. */
packet_handler packet_dispatch;

/* See transport_callbacks. */
void packet_begin(struct peer *peer, const struct header *header, int64_t length);
void packet_continue(struct peer *peer, const void *piece, int64_t bytes);
void packet_advance(struct peer *peer, int64_t bytes);

/* Drops the packet that is half received. */
void reception_abort(struct peer *peer);
