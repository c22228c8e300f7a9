/* The side of a rendezvous that calls the first mpiexec. */
#pragma once

#include <sys/socket.h>

#include "mpiexec/allocation/rendezvous.h"

void rendezvous_guest_open(const struct rendezvous *rendezvous, const char *id, const char *own_name);

/* Gives up a connection that is not yet made, and tries this address. */
void rendezvous_guest_dial(const struct sockaddr *address, socklen_t length);

/* Call it before each turn of the loop. It quits if the first refuses this one. Returns the errno of the
 * latest try if that has failed, or else 0. */
int rendezvous_guest_progress(void);

/* Whether the other end has accepted a connection that is still open, and whether it has proved the secret.
 */
bool rendezvous_guest_is_connected(void);
bool rendezvous_guest_is_admitted(void);

void rendezvous_guest_close(void);

/* Serves the first until it gives the job's status, and exits with that. */
_Noreturn void rendezvous_guest_serve(void);
