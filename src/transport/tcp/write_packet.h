/* Writes a packet to a connection's stream. */
#pragma once

#include "net/framing.h"
#include "transport/transport.h"

/* Goes on from the transmission's `progress`. True once all is written. */
bool write_packet(struct frames *frames, struct transmission *transmission);
