/* Finding a route to a process, and the caller's side of the handshake. */
#pragma once

#include "net/connection.h"

/* Ends in channel_open or channel_fail, unless it is stopped first. */
void dial_start(struct tcp_channel *channel);

/* Does nothing if the channel is not dialling. */
void dial_stop(struct tcp_channel *channel);
