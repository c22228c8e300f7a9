/* Finding a route to a process, and the caller's side of the handshake. */
#pragma once

#include "net/connection.h"

/* Ends in connection_open or connection_fail, unless it is stopped first. */
void dial_start(struct connection *connection);

/* Does nothing if the connection is not dialling. */
void dial_stop(struct connection *connection);
