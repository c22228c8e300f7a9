/* Messages whose buffer is on a GPU. No transport ever sees such memory.
 *
 * A short message is copied to the host when its send starts. A long one to a local rank is offered by IPC,
 * and the receiver copies it from device to device. Otherwise it is streamed through pinned buffers, with the
 * copy of each part overlapping the transfer of its neighbour. A fabric that takes device memory would
 * register it in gpu_send_prepare, beside the offer by IPC.
 */
#pragma once

#include "engine/request.h"

/* gpu_send.c */

/* Before the send is queued. After an error it must be destroyed. */
int gpu_send_prepare(const struct peer *peer, struct request *send);

/* The body of its request to send, or NULL if it offers no IPC. */
struct request_to_send *gpu_send_offer(const struct request *send);

/* A segment of a streaming send, on the host. It lasts until the next call for that send. */
int gpu_send_segment(struct request *send, int64_t offset, struct payload *segment);

/* gpu_receive.c */

/* Copies the data that a request to send offers by IPC. False if it must be streamed instead. */
bool gpu_receive_by_ipc(const struct peer *peer, struct request *receive,
                        const struct request_to_send *offer);

/* Directs the packet that is arriving into a pinned buffer, for the part of the receive from `offset` on. A
 * failure becomes the receive's error, and the packet is dropped. */
void gpu_receive_begin(struct reception *reception, struct request *receive, int64_t offset, int64_t bytes);

/* For when that packet is whole. After the last, the data is in place. */
void gpu_receive_end(struct reception *reception, bool is_last);

/* Gives back the pinned buffer, if there is one. */
void gpu_receive_abort(struct reception *reception);
