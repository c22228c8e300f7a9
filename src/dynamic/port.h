/* Ports, at which two unrelated processes exchange some bytes in a handshake.
 *
 *     CONNECT ->   <- ACCEPT   CONFIRM ->
 *
 * CONNECT and ACCEPT carry the bytes. Until the confirmation either side may DECLINE: the server because the
 * port is closed, the client because it is out of time. The server then goes on to its next client, as it
 * does if this one dies.
 */
#pragma once

#include "base/list.h"
#include "dynamic/packets.h"
#include "dynamic/port_name.h"
#include "wire/codec.h"

struct port {
    struct link link;
    uint64_t number;
    int references;
    bool is_closed;
};

/* Handles the packets above. */
packet_handler port_handle_packet;

int port_open(struct port **port, char name[PORT_NAME_LIMIT]);

/* Finds an open port of this process. */
int port_find(const char *name, struct port **port);

/* Declines the clients that wait, and fails the accepts. The port is gone afterwards. */
void port_close(struct port *port);
void ports_close_all(void);

/* Both give `own` and append the other side's bytes to `other`. The timeout is in nanoseconds, or FOREVER. */
int port_accept(struct port *port, int64_t timeout, const struct writer *own, struct writer *other);
int port_connect(const char *name, int64_t timeout, const struct writer *own, struct writer *other);
