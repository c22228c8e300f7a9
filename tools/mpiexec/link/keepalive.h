/* Detects the loss of the host at the other end of a link.
 *
 * A silent agent may be lost or just stopped, but the kernel of a stopped process still answers. So an agent
 * and its parent hold a TCP connection that carries only keepalive probes, and breaks after
 * DUNLIN_LINK_TIMEOUT without an answer.
 */
#pragma once

#include "mpiexec/link/callback.h"

enum keepalive_state {
    KEEPALIVE_NONE, /* not yet, or a firewall is in the way */
    KEEPALIVE_UP,
    KEEPALIVE_BROKEN, /* the host does not answer, or the other process has ended */
};

/* It starts as all zeros. */
struct keepalive {
    enum keepalive_state state;
    struct callback callback;
    struct watch connection;
};

/* For the parent. Returns the invitation to send through the link, from malloc, or NULL. */
char *keepalive_listen(struct keepalive *keepalive);

/* For the agent. */
void keepalive_connect(struct keepalive *keepalive, const char *invitation);

void keepalive_close(struct keepalive *keepalive);

/* Makes any connection break in the same way. It must carry too little to fill a stopped reader's buffer. */
bool keepalive_enable(int socket);

/* For a host without such a connection, mpiexec runs itself as "mpiexec --probe-host HOST SECONDS", since
 * looking a name up blocks. */
#define PROBE_OPTION "--probe-host"
enum { PROBE_UNANSWERED = 3 }; /* its exit status */

/* False if the name has addresses, and none of them accepts or refuses a connection to ssh's port in time. */
bool keepalive_probe(const char *host, int seconds);
