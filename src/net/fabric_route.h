/* Connects two ranks of one job over the fabric alone, with the address that the launcher has.
 *
 * A fabric that stays silent may not lead to the peer, or the peer may be computing. So after a while TCP
 * joins the race, if it is allowed. Its failure does not end the wait: a firewall may be all that is wrong.
 */
#pragma once

#include "net/connection.h"

/* False if the connection must start as a stream. */
bool fabric_route_start(struct connection *connection);
void fabric_route_stop(struct connection *connection);

/* The connection has moved to the fabric, so later ones wait longer for it. */
void fabric_route_has_worked(const struct connection *connection);

/* The fabric has failed before the connection was open. */
void fabric_route_fail(struct connection *connection, const char *reason);

/* The connection of a rank that has greeted this one, or NULL if the fabric has no part in it. */
struct connection *fabric_route_admit(int rank);

/* Takes what a greeting tells. False if the connection is past opening, or fails since the settings conflict.
 */
bool fabric_route_may_open(struct connection *connection, const char host[HOST_LIMIT],
                           const struct common_settings *other);

/* Whether this process is the one that chooses between the fabric and a stream. */
bool fabric_route_is_decided_here(const struct connection *connection);
