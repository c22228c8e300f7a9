/* The transport over an RDMA network, through the provider (provider.h) of UCX or libfabric.
 *
 * It is a fabric in the sense of net/callbacks.h. Two processes greet each other over it (greeting.c), and
 * then send their packets as its messages (send.c, receive.c). A long message is fetched by a get
 * (remote_access.c).
 */
#pragma once

#include "transport/fabric/library.h"
#include "transport/transport.h"

/* Its name and its limits are those of the library that has started. */
extern INTERNAL struct transport fabric_transport;

/* The engine names the libraries before it opens the transport. */
extern INTERNAL const struct fabric_library *fabric_libraries[FABRIC_LIBRARY_LIMIT];

extern INTERNAL struct fabric_choice fabric_choice;
extern INTERNAL struct fabric_port fabric_port;

/* Chooses and starts a library, once. That happens unasked when another host is first needed. It is no error
 * if none starts. */
int fabric_start(void);
bool fabric_was_tried(void);

/* It also reaches the ranks of this host, this one included, whatever carries their packets. NULL if no
 * library has started. */
const struct remote_access *fabric_remote_access(void);

extern INTERNAL struct fabric_counters {
    uint64_t connections;   /* peers to which this process has begun to send */
    uint64_t registrations; /* of memory, with the provider */
} fabric_counters;
