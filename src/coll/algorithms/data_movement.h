/* The collectives that only move data, as parts of a schedule. Each chooses its algorithm and ends its last
 * round. They need an intracommunicator unless their comment says otherwise. */
#pragma once

#include "coll/schedule/blocks.h"
#include "coll/schedule/message_barrier.h"
#include "coll/schedule/selection.h"
#include "coll/schedule/tree.h"

void schedule_broadcast(struct schedule *schedule, const struct team *team, int root,
                        const struct payload *data);

/* The root exchanges one message with every other member. `all` matters only at the root. */
void schedule_gather_flat(struct schedule *schedule, const struct team *team, int root,
                          const struct payload *own, const struct blocks *all);
void schedule_scatter_flat(struct schedule *schedule, const struct team *team, int root,
                           const struct blocks *all, const struct payload *own);

/* `own` may be the member's block of `all`. */
void schedule_allgather(struct schedule *schedule, const struct team *team, const struct payload *own,
                        const struct blocks *all);

/* `outgoing` may be `incoming`, for an exchange in place. Accepts an intercommunicator. */
void schedule_alltoall(struct schedule *schedule, const struct team *team, const struct blocks *outgoing,
                       const struct blocks *incoming);

/* Both start one message for each member's block, except that of member `skipped`. */
void schedule_send_blocks(struct schedule *schedule, const struct team *team, const struct blocks *blocks,
                          int skipped);
void schedule_receive_blocks(struct schedule *schedule, const struct team *team, const struct blocks *blocks,
                             int skipped);
