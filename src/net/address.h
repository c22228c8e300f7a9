/* A process's network address, and its two encodings: bytes, and the text of a port's name.
 */
#pragma once

#include <netinet/in.h>
#include <string.h>

#include "base/network_interfaces.h"
#include "base/siphash.h"
#include "boot/job.h"

/* Changes with anything that processes exchange: network addresses, the handshake, frames and the engine's
 * packets. All of these are little-endian. */
enum { WIRE_VERSION = 3 };

enum { HOST_LIMIT = 64 };

/* The size of an address as text, with its terminator, at most. */
enum { ADDRESS_TEXT_LIMIT = 192 };

/* A process, as it is named between processes. */
struct name {
    struct job_id job;
    int32_t job_size;
    int32_t rank;
};

struct net_address {
    struct token secret;
    uint16_t port;
    uint16_t ping_port;     /* see tcp_port_for_pings */
    uint16_t fabric_length; /* of the address that it has published for a fabric, or zero */
    uint8_t transports;     /* as in struct common_settings */
    bool shares_memory;     /* it also listens on a local socket, whose name follows from the secret */
    char host[HOST_LIMIT];  /* for messages only */
    struct ip_addresses ips;
};

static inline struct name name_of(struct process process)
{
    return (struct name){process.job->id, process.job->size, process.rank};
}

static inline int compare_names(const struct name *left, const struct name *right)
{
    return memcmp(left, right, sizeof *left);
}

/* Whether the rank lies in the job, and the job's size agrees with what this process knows. */
bool name_is_valid(const struct name *name);

/* Copies a host's name that came from elsewhere, and makes it fit to print. */
void host_copy(char host[HOST_LIMIT], const void *bytes, size_t length);

/* Uses at most `limit` bytes, and leaves out the addresses that do not fit. */
void net_address_encode(const struct net_address *net_address, size_t limit,
                        struct packed_address *packed_address);

/* NULL, or what is wrong with the network address. */
const char *net_address_decode(const struct packed_address *packed_address, struct net_address *net_address);

/* The text has a checksum, so a slip in copying it is an error and not another process's name. */
void address_text_encode(const struct name *name, const struct net_address *net_address, char *text);
const char *address_text_decode(const char *text, size_t length, struct name *name,
                                struct packed_address *packed_address);
