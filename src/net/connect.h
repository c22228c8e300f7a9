/* Finding a route to a process, and the client's side of the handshake. */
#pragma once

#include "net/connection.h"

/* Ends in connection_open or connection_fail, unless it is stopped first. */
void connector_start(struct connection *connection);

/* Does nothing unless it is connecting. */
void connector_stop(struct connection *connection);
