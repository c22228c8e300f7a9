/* The collectives that only move data, as parts of a plan. Each chooses its algorithm, and ends its last
 * round. Only those that say so accept the team of an intercommunicator. */
#pragma once

#include "coll/schedule/blocks.h"
#include "coll/schedule/selection.h"

void plan_barrier(struct plan *plan, const struct team *team);
void plan_broadcast(struct plan *plan, const struct team *team, int root, const struct payload *data);
void plan_broadcast_by_tree(struct plan *plan, const struct team *team, int root, const struct payload *data,
                            int bits);

/* Straight between the root and every other member. `all` matters at the root alone. */
void plan_gather_flat(struct plan *plan, const struct team *team, int root, const struct payload *own,
                      const struct blocks *all);
void plan_scatter_flat(struct plan *plan, const struct team *team, int root, const struct blocks *all,
                       const struct payload *own);

/* `own` may be the member's block of `all`. */
void plan_allgather(struct plan *plan, const struct team *team, const struct payload *own,
                    const struct blocks *all);

/* `outgoing` may be `incoming`, for an exchange in place. Accepts an intercommunicator. */
void plan_alltoall(struct plan *plan, const struct team *team, const struct blocks *outgoing,
                   const struct blocks *incoming);

/* Starts a message to or from each of `blocks`' members but `skipped`. */
void plan_send_blocks(struct plan *plan, const struct team *team, const struct blocks *blocks, int skipped);
void plan_receive_blocks(struct plan *plan, const struct team *team, const struct blocks *blocks,
                         int skipped);
