/* The last port of a range is taken only when all others are. So all processes of a host can have their pings
 * refused there, and none needs a second port of its own. */
#include "base/tcp_ports.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/network_interfaces.h"
#include "base/settings.h"
#include "os/clock.h"

enum { ANY_PORT = 0, SEARCH_LIMIT = 8 };

static bool set_option(int socket, int level, int option, int value)
{
    return setsockopt(socket, level, option, &value, sizeof value) == 0;
}

/* Like the functions below, it returns the socket, or -1 with errno set. SO_REUSEADDR takes a port whose
 * earlier connections are in TIME_WAIT, but never one that somebody listens on. */
static int bind_in_family(int family, int port)
{
    union endpoint local = {.version6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    if (family == AF_INET)
        local.version4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    int descriptor = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    if ((family == AF_INET || set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, false)) &&
        (port == ANY_PORT || set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, true)) &&
        bind(descriptor, &local.any, family == AF_INET ? sizeof local.version4 : sizeof local.version6) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

static int bind_to(int port)
{
    int descriptor = bind_in_family(AF_INET6, port);
    return descriptor >= 0 || errno == EADDRINUSE ? descriptor : bind_in_family(AF_INET, port);
}

/* Two processes can bind to one port and then both fail to listen, which leaves it free. */
static int listen_at(int port, bool *was_contested)
{
    int descriptor = bind_to(port);
    if (descriptor < 0 || listen(descriptor, INT_MAX) == 0)
        return descriptor;
    *was_contested = true;
    close(descriptor);
    return -1;
}

static bool is_unavailable(int descriptor)
{
    return descriptor < 0 && (errno == EADDRINUSE || errno == EACCES);
}

/* Each process starts at another port, so that those which start at once do not try the same ones. */
static int search_once(struct port_range range, bool *was_contested)
{
    int count = range.last - range.first;
    uint32_t start = (uint32_t)(hash_combine(getpid(), clock_now()) >> 40);
    for (int index = 0; index < count; index++) {
        int descriptor = listen_at(range.first + (int)((start + index) % count), was_contested);
        if (!is_unavailable(descriptor))
            return descriptor;
    }
    return listen_at(range.last, was_contested);
}

static int listen_within(struct port_range range)
{
    for (int searches = 1;; searches++) {
        bool was_contested = false;
        int descriptor = search_once(range, &was_contested);
        if (!is_unavailable(descriptor) || !was_contested || searches == SEARCH_LIMIT)
            return descriptor;
    }
}

static int explain_failure(void)
{
    if (settings.ports && errno == EADDRINUSE)
        return fail(MPI_ERR_OTHER,
                    "DUNLIN_PORTS is %s, and all of those ports are in use on this host; widen the range to "
                    "a port for each process of a host, and one for mpiexec",
                    settings.ports);
    if (settings.ports && errno == EACCES)
        return fail(
            MPI_ERR_OTHER,
            "DUNLIN_PORTS is %s, and this user may not listen on those ports; choose some from 1024 on",
            settings.ports);
    return fail(MPI_ERR_OTHER, "cannot listen for TCP connections: %s", strerror(errno));
}

/* Takes what the functions above return, and closes it on failure. */
static int read_port(int descriptor, uint16_t *port)
{
    union endpoint bound = {0};
    if (descriptor < 0)
        return explain_failure();
    if (getsockname(descriptor, &bound.any, &(socklen_t){sizeof bound}) != 0) {
        close(descriptor);
        return explain_failure();
    }
    *port = ntohs(bound.any.sa_family == AF_INET ? bound.version4.sin_port : bound.version6.sin6_port);
    return MPI_SUCCESS;
}

int tcp_port_listen(int *descriptor, uint16_t *port)
{
    struct port_range range;
    *descriptor = settings_port_range(&range) ? listen_within(range) : listen_at(ANY_PORT, &(bool){false});
    return read_port(*descriptor, port);
}

int tcp_port_listen_at(int port)
{
    return listen_within((struct port_range){port, port});
}

/* Without a range, a socket that is bound but does not listen keeps others off the port. */
int tcp_port_for_pings(uint16_t listening_port, uint16_t *port)
{
    struct port_range range;
    if (!settings_port_range(&range))
        return read_port(bind_to(ANY_PORT), port);
    *port = (uint16_t)(listening_port == range.last ? range.first : range.last);
    return MPI_SUCCESS;
}
