/* The sending side of the checks.
 *
 * Each send is wrapped in a request that detects a change to its buffer. A standard send that is short enough
 * to be buffered leaves as usual, but is held: it does not complete until its receive has matched it. A hold
 * ends sooner if it closes a cycle (send_cycles.h), which is a finding, or if it reaches its call site's time
 * limit, which is not. Either way that site's later sends are held less or not at all, so that the check
 * neither hangs a program nor slows it much.
 */
#pragma once

#include "p2p/p2p.h"

/* As p2p_start_send. */
int sends_start(enum send_mode mode, const struct envelope *envelope, const struct payload *payload,
                struct request **request);

/* Releases a held send, since a receive has matched it. */
void sends_handle_match(uint32_t index, uint32_t serial);

/* Ends the holds that have lasted too long. Returns the time until the next does, or FOREVER. */
int64_t sends_expire(void);

/* The target of a request that is a held send, or MPI_PROC_NULL. */
int sends_held_for(const struct request *request);

/* Reports and releases a held send whose receive cannot be posted until it completes. */
void sends_break_cycle(const struct request *request);
