/* This host's network interfaces, and the choice among addresses. No name is ever resolved. */
#pragma once

#include <arpa/inet.h>

#include "os/compiler.h"

enum { ADDRESS_LIMIT = 24 };

/* Link speeds are compared on a scale below this, with four steps for each doubling. Zero is unknown. */
enum { SPEED_LIMIT = 128 };

struct ip_addresses {
    int count;
    struct in6_addr items[ADDRESS_LIMIT]; /* the best first; those of IPv4 are mapped into IPv6 */
    uint8_t speeds[ADDRESS_LIMIT];        /* see SPEED_LIMIT */
};

union endpoint {
    struct sockaddr any;
    struct sockaddr_in version4;
    struct sockaddr_in6 version6;
};

/* Reads the interfaces, and lists in `own` the addresses that the settings allow for TCP. */
int interfaces_load(struct ip_addresses *own);

/* The same, but it keeps what has been read before, and with that the speeds. */
int interfaces_list(struct ip_addresses *own);

/* Adds the speeds to what interfaces_load has listed. A host that has no choice of interface knows none. */
void interfaces_find_speeds(struct ip_addresses *own);

/* The speed of the interface by which packets leave for the address. */
int address_speed(const struct in6_addr *address);

/* The two ends of a connection. All zeros if there is no such end. */
struct in6_addr socket_own_address(int socket);
struct in6_addr socket_peer_address(int socket);

/* The name of the interface that has the local end's address. Empty if none has. */
const char *socket_interface(int socket);

/* Whether they allow the local end of a connection. */
bool interfaces_allow(int socket);

/* Whether DUNLIN_INTERFACES allows an interface or an RDMA device, by its name or by one of its addresses. */
bool interfaces_allow_device(const char *name);

/* Loopback, and an address that this host has too, as with docker0, cannot lead to another host. */
bool address_is_own(const struct in6_addr *address);

/* Whether it is loopback, link-local, unique-local or of RFC 1918. Those of 100.64.0.0/10 are not private:
 * they may lie across a carrier's network. */
bool address_is_private(const struct in6_addr *address);

/* Whether it lies in the subnet of one of this host's interfaces. */
bool address_is_attached(const struct in6_addr *address);

bool connection_stays_on_host(int socket);

/* Higher for an address that is more likely to work. */
enum { PRIORITY_NONE, PRIORITY_NEIGHBOUR, PRIORITY_PROVEN };
int address_priority(const struct in6_addr *address);

/* Prefers this address's subnet from now on, so that a dead network delays only one connection. */
void address_worked(const struct in6_addr *address);

/* Returns the length to pass with it. */
socklen_t endpoint_make(union endpoint *endpoint, const struct in6_addr *address, uint16_t port);
void address_print(const struct in6_addr *address, char text[INET6_ADDRSTRLEN]);
