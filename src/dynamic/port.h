/* Ports, at which two processes that know nothing of each other swap some bytes.
 *
 *     KNOCK ->   <- ANSWER   CONFIRM ->
 *
 * The knock and the answer carry the bytes. Until the confirmation either side may DECLINE: the server
 * because the port is closed, the client because it is out of time. The server then goes on to its next
 * client, as it does if this one dies.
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

/* Takes the packets of the steps above. */
packet_handler port_hear;

int port_open(struct port **port, char name[PORT_NAME_LIMIT]);

/* Finds an open port of this process. */
int port_find(const char *name, struct port **port);

/* Declines the clients that wait, and fails the accepts. The port is gone afterwards. */
void port_close(struct port *port);
void ports_close_all(void);

/* Both give `own` and append the other side's bytes to `other`. Patience is in nanoseconds, or FOREVER. */
int port_accept(struct port *port, int64_t patience, const struct writer *own, struct writer *other);
int port_connect(const char *name, int64_t patience, const struct writer *own, struct writer *other);
