/* The link between an agent and its parent: frames over a pair of descriptors. Sending never blocks. */
#pragma once

#include "base/tls.h"
#include "mpiexec/link/frame.h"
#include "mpiexec/link/keepalive.h"

struct agent_link {
    struct watch input; /* closed once the other end is gone, or has sent something that is not a frame */
    struct watch output;
    struct queue incoming;
    struct queue outgoing; /* frames are put here */
    struct tls *tls;       /* NULL unless it is an encrypted connection of its own */
    bool is_connected;
    bool awaits_greeting;
    int64_t silence; /* since the last input, counted in heartbeats so that a stop adds only one */
    struct keepalive keepalive;
    void (*deliver)(struct frame *frame);
};

/* Frames can be put in at once. They wait until the link has its descriptors. */
void agent_link_open(struct agent_link *link, void (*deliver)(struct frame *frame));
void agent_link_connect(struct agent_link *link, int input, int output);
void agent_link_close(struct agent_link *link);

/* Closes the descriptors, and keeps the unsent frames for the next ones. */
void agent_link_disconnect(struct agent_link *link);

/* Connects it to the socket that a callback has led to, with TLS if that is due. Returns NULL, or from malloc
 * why TLS cannot be had; the link has then ended. */
char *agent_link_connect_back(struct agent_link *link, const struct callback *callback, int socket,
                              bool is_agent);

/* NULL, or from malloc how encryption has failed on a link that has ended. */
char *agent_link_encryption_failure(const struct agent_link *link);

static inline bool agent_link_has_ended(const struct agent_link *link)
{
    return link->is_connected && link->input.descriptor < 0;
}

/* Delivers what has arrived. False if nothing had. */
bool agent_link_read(struct agent_link *link);

/* Call it before each turn of the loop. True if nothing is left to send. */
bool agent_link_flush(struct agent_link *link);

/* Invites the agent at the other end to a keepalive connection. */
void agent_link_offer_keepalive(struct agent_link *link);

/* Sends a heartbeat; call it at this interval. The traffic also makes ssh or srun detect a dead
 * connection. */
void agent_link_send_heartbeat(struct agent_link *link, int64_t interval);

/* Whether the other host is lost: its agent is silent, and its kernel no longer answers. */
bool agent_link_is_lost(const struct agent_link *link);
