/* The one way in which this layer calls the transports and the engine. All calls come from a poll or a watch,
 * or from the functions of net.h. */
#pragma once

#include <sys/uio.h>

#include "base/siphash.h"
#include "boot/job.h"
#include "wire/codec.h"
#include "wire/packet_header.h"

struct connection;

/* The transport that sends its packets on the connections themselves. */
struct stream_transport {
    /* These bracket the time in which packets may be sent on a connection. `closed` follows the end of the
     * connection, if that comes first. */
    void (*opened)(struct connection *connection);
    void (*closed)(struct connection *connection);

    /* Its watch has reported the connection, which is read next. */
    void (*is_ready)(struct connection *connection);

    /* As the transport_callbacks of the same names. */
    void (*packet_arrived)(struct process sender, const struct header *header, const void *body,
                           int64_t length);
    void (*packet_begin)(struct process sender, const struct header *header, int64_t length);
    void (*packet_continue)(struct process sender, const void *piece, int64_t bytes);
    void (*packet_advance)(struct process sender, int64_t bytes);

    /* Where the next bytes of the packet under way may be read to. Empty if there is no such place. */
    struct iovec (*direct_target)(struct process sender);
};

/* What a process tells its peers in the handshake. */
enum fabric_offer {
    FABRIC_UNABLE,
    FABRIC_ABLE,  /* it has started on an RDMA port */
    FABRIC_NAMED, /* in DUNLIN_TRANSPORTS */
};

struct fabric_endpoint;

/* A transport that has a network of its own. It gives an endpoint to each connection on which it is tried. */
struct fabric {
    /* Starts the fabric, if this process would use it and hasn't yet. */
    enum fabric_offer (*offer)(void);

    /* What others need to reach this process. Empty unless the fabric has started. */
    struct reader (*address)(void);

    /* Greets a rank of this job, and then calls fabric_route.h. False if it is on another network. */
    bool (*connect)(struct connection *connection, struct reader address, struct token secret);

    /* Both ends of the new stream offer a fabric. */
    void (*stream_opened)(struct connection *connection);
    void (*control_arrived)(struct fabric_endpoint *endpoint, int type, const void *body, int64_t length);
    /* Whether a packet or a remote access is in flight. */
    bool (*is_sending)(const struct fabric_endpoint *endpoint);

    /* Whether a rank of this job has finalized and all that it sent has been delivered, or it has sent
     * nothing this way. */
    bool (*is_drained)(const struct fabric_endpoint *endpoint);

    /* Delivers the messages that the fabric holds. */
    void (*catch_up)(void);

    /* The other process has ended in order. What it sent is still delivered. */
    void (*stop_sending)(struct fabric_endpoint *endpoint);

    /* The other process is lost. The fabric lets go of the program's buffers. */
    void (*cut)(struct fabric_endpoint *endpoint);
    void (*destroy)(struct fabric_endpoint *endpoint);

    /* As net_is_flushed for the library's last flush. */
    bool (*flush_for_exit)(void);

    /* As net_resume. */
    void (*resume)(void);
};

struct net_callbacks {
    /* The process cannot be reached, for a reason that fail() has explained. */
    void (*process_lost)(struct process process, int error);

    const struct stream_transport *stream;
    const struct fabric *fabric; /* may be NULL */
};

extern INTERNAL struct net_callbacks net_callbacks;
