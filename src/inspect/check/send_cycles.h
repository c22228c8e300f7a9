/* Proves that a held send (sends.h) waits for itself.
 *
 * Its rank sends a probe to the receiver. A rank that is blocked on one named rank passes it on to that one.
 * If the probe comes home, a confirmation retraces its path. Packets keep their order, so a rank that is
 * still in the same wait when the confirmation comes has had all that the next rank sent before it blocked.
 * Of several probes the latest prevails, and one that is dropped is sent again, ever less often.
 */
#pragma once

#include "engine/wait.h"
#include "inspect/check/check.h"
#include "wire/codec.h"

int64_t cycles_before_sleep(const struct wait *wait);
void cycles_after_wait(void);

void cycles_receive(struct peer *peer, enum check_packet kind, struct reader body);
