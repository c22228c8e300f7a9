/* The receiving side of the checks.
 *
 * A packet of metadata precedes each of the program's messages, which itself travels as usual. It holds the
 * send's call site and type signature, and is kept until the message is matched.
 */
#pragma once

#include "engine/protocol.h"
#include "inspect/call_sites.h"
#include "wire/codec.h"

/* Identifies a held send, whose match the receiver must acknowledge. A serial of zero asks for no answer. */
struct held_send {
    uint32_t index;
    uint32_t serial;
};

int metadata_send(struct peer *peer, int dest, const struct call_site *site, struct held_send held_send,
                  const struct datatype *datatype, int64_t bytes);
void metadata_receive(struct peer *peer, struct reader body);

extern INTERNAL const struct match_observer receives_observer;

void receives_report_unreceived(void);
