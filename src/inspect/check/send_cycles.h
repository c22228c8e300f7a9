/* Detects a cycle of waits through a held send (sends.h), which shows that the program relies on buffering.
 *
 * The sender sends a probe to the receiver. A rank that is blocked on one named rank passes it on to that
 * one. If the probe returns to the sender, a confirmation retraces its path. Packets keep their order, so a
 * rank that is still in the same wait when the confirmation comes has received all that the next rank sent
 * before it blocked. The newest of several probes wins, and a dropped probe is sent again with exponential
 * backoff.
 */
#pragma once

#include "engine/wait.h"
#include "inspect/check/check.h"
#include "wire/codec.h"

int64_t cycles_before_sleep(const struct wait *wait);
void cycles_after_wait(void);

void cycles_receive(struct peer *peer, enum check_packet kind, struct reader body);
