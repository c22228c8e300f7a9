#include "mpiexec/link/keepalive.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/settings.h"

#define SSH_PORT "22"

/* The invitation travels through the link, so its nonce is secret already. */
#define NO_SECRET ""

enum { PROBES_PER_TIMEOUT = 6 };

static void detect_close(struct watch *watch)
{
    struct keepalive *keepalive = CONTAINER_OF(watch, struct keepalive, connection);
    char byte;
    ssize_t length = read(watch->descriptor, &byte, 1);
    if (length > 0 || (length < 0 && errno == EAGAIN))
        return;
    keepalive->state = KEEPALIVE_BROKEN;
    watch_close(watch);
}

static bool set_option(int socket, int level, int option, int64_t value)
{
    return setsockopt(socket, level, option, &(int){(int)value}, sizeof(int)) == 0;
}

/* No probes are sent while data is unacknowledged, as the last proof may be. TCP_USER_TIMEOUT covers that. */
bool keepalive_enable(int socket)
{
    int64_t interval = maximum(settings.link_timeout / PROBES_PER_TIMEOUT, 1);
    return set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, interval) &&
           set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval) &&
           set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, settings.link_timeout * SECOND / MILLISECOND) &&
           set_option(socket, SOL_SOCKET, SO_KEEPALIVE, true);
}

static void on_connected(struct callback *callback, int socket)
{
    struct keepalive *keepalive = CONTAINER_OF(callback, struct keepalive, callback);
    if (!keepalive_enable(socket)) {
        close(socket);
        return;
    }
    keepalive->state = KEEPALIVE_UP;
    watch_open(&keepalive->connection, socket, detect_close);
}

void keepalive_close(struct keepalive *keepalive)
{
    callback_close(&keepalive->callback);
    if (keepalive->state == KEEPALIVE_UP)
        watch_close(&keepalive->connection);
    *keepalive = (struct keepalive){.callback.connected = on_connected};
}

char *keepalive_listen(struct keepalive *keepalive)
{
    char *invitation = NULL;
    keepalive_close(keepalive);
    free(callback_listen(&keepalive->callback, NO_SECRET, &invitation));
    return invitation;
}

void keepalive_connect(struct keepalive *keepalive, const char *invitation)
{
    keepalive_close(keepalive);
    callback_connect(&keepalive->callback, NO_SECRET, invitation);
}

/* The timeout is the kernel's, so stopping this process does not affect it. */
static bool answers(const struct addrinfo *address, int seconds)
{
    int client = socket(address->ai_family, SOCK_STREAM, 0);
    if (client < 0)
        return errno != EAFNOSUPPORT;
    set_option(client, IPPROTO_TCP, TCP_USER_TIMEOUT, seconds * SECOND / MILLISECOND);
    bool has_answered = connect(client, address->ai_addr, address->ai_addrlen) == 0 || errno == ECONNREFUSED;
    close(client);
    return has_answered;
}

bool keepalive_probe(const char *host, int seconds)
{
    const char *user_end = strrchr(host, '@');
    struct addrinfo *addresses;
    if (getaddrinfo(user_end ? user_end + 1 : host, SSH_PORT, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                    &addresses) != 0)
        return true;
    const struct addrinfo *address = addresses;
    while (address && !answers(address, seconds))
        address = address->ai_next;
    bool has_answered = address;
    freeaddrinfo(addresses);
    return has_answered;
}
