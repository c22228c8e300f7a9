/* The receiving side of the checks.
 *
 * A label goes just ahead of each of the program's messages, which itself travels as usual. The label says
 * where the send was made and what its types are, and stays with the message until that is matched.
 */
#pragma once

#include "engine/protocol.h"
#include "inspect/call_sites.h"
#include "wire/codec.h"

/* Names a send that wants to hear of its match. A serial of zero stands for none. */
struct receipt {
    uint32_t index;
    uint32_t serial;
};

int labels_send(struct peer *peer, int dest, const struct site *site, struct receipt receipt,
                const struct datatype *datatype, int64_t bytes);
void labels_receive(struct peer *peer, struct reader body);

extern INTERNAL const struct match_observer labels_observer;

void labels_report_unreceived(void);
