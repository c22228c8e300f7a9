/* Anybody can connect, so a client costs little and learns nothing until it has signed a hello. Until then it
 * is dropped when it has been silent for long or too many others have come. It may be a rank that went off to
 * compute, so it is told to connect again. */
#include "net/listener.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/network_interfaces.h"
#include "base/settings.h"
#include "base/tcp_ports.h"
#include "boot/boot.h"
#include "net/connection.h"
#include "os/clock.h"

enum { UNAUTHENTICATED_LIMIT = 64 };

#define ACCEPT_PAUSE (100 * MILLISECOND)

struct listener {
    struct watch watch;
    struct timer pause;
    int pauses; /* in a row; they measure the shortage without the time for which the process was stopped */
};

struct client {
    struct handshake_socket attempt;
    struct link link; /* in `unauthenticated` or `authenticated` */
    struct timer timeout;
    bool is_unauthenticated;
};

struct net_address own_net_address;

static struct listener network_listener, local_listener;
static struct list unauthenticated, authenticated;
static int unauthenticated_count;

static void unlist(struct client *client)
{
    list_remove(client->is_unauthenticated ? &unauthenticated : &authenticated, &client->link);
    unauthenticated_count -= client->is_unauthenticated;
    timer_cancel(&client->timeout);
}

static void drop(struct client *client)
{
    unlist(client);
    handshake_socket_close(&client->attempt);
    free(client);
}

static void reject(struct client *client, enum greeting_step step)
{
    handshake_socket_send(&client->attempt, step);
    drop(client);
}

static void time_out(struct timer *timer)
{
    reject(CONTAINER_OF(timer, struct client, timeout), STEP_AGAIN);
}

static void challenge(struct client *client)
{
    unlist(client);
    client->is_unauthenticated = false;
    list_append(&authenticated, &client->link);
    if (!handshake_socket_send(&client->attempt, STEP_CHALLENGE))
        drop(client);
}

/* The client learns only that it was turned away. */
static void report_shortage(int cause)
{
    error_print("cannot take a connection: %s", strerror(cause));
}

/* NULL if memory ran out. */
static struct connection *connection_of_name(const struct name *name)
{
    struct job *job = job_intern(name->job, name->job_size);
    if (!job)
        return NULL;
    struct connection *connection = connection_of((struct process){job, name->rank});
    job_release(job);
    return connection;
}

static void admit(struct client *client)
{
    struct handshake_socket *attempt = &client->attempt;
    bool lacks_pipes = attempt->is_local && !attempt->pipes.both;
    struct connection *connection = lacks_pipes ? NULL : connection_of_name(&attempt->handshake.other.sender);
    if (!connection) {
        report_shortage(attempt->cause ? attempt->cause : ENOMEM);
        reject(client, STEP_REFUSAL);
        return;
    }
    /* If this fails, reading the stream says so. */
    if (handshake_is_decided_here(&attempt->handshake))
        handshake_socket_send(attempt, STEP_ACCEPT);
    unlist(client);
    connection_open(connection, attempt);
    free(client);
}

void listener_close_handshakes(struct process process)
{
    struct name name = name_of(process);
    for (struct link *link = authenticated.first, *next; link; link = next) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        next = link->next;
        if (memcmp(&client->attempt.handshake.other.sender, &name, sizeof name) == 0)
            reject(client, STEP_AGAIN);
    }
}

/* A client that has a connection already either connected while that was being made, and will find it, or has
 * closed it, which this process will notice after reading it to its end. */
static void answer(struct client *client)
{
    const struct greeting *greeting = &client->attempt.handshake.other;
    struct job *job = job_find(greeting->sender.job);
    const struct connection *connection =
        job ? connection_find((struct process){job, greeting->sender.rank}) : NULL;
    if (connection && connection->state == CONNECTION_OPEN)
        reject(client, STEP_AGAIN);
    else if (connection && connection->state == CONNECTION_BROKEN)
        reject(client, STEP_REFUSAL);
    else if (greeting->step == STEP_HELLO)
        challenge(client);
    else
        admit(client);
}

static void serve_client(struct watch *watch, uint32_t events)
{
    (void)events;
    struct client *client = CONTAINER_OF(watch, struct client, attempt.watch);
    enum greeting_result result = handshake_socket_receive(&client->attempt);
    if (result == GREETING_VALID)
        answer(client);
    else if (result == GREETING_OTHER_VERSION || result == GREETING_FORGED)
        reject(client, STEP_REFUSAL);
    else if (result != GREETING_INCOMPLETE)
        drop(client);
}

static bool evict_unauthenticated(void)
{
    if (!unauthenticated.first)
        return false;
    reject(CONTAINER_OF(unauthenticated.first, struct client, link), STEP_AGAIN);
    return true;
}

static void add_client(int socket, bool is_local)
{
    bool is_allowed = is_local || interfaces_allow(socket);
    struct client *client = is_allowed ? malloc(sizeof *client) : NULL;
    if (is_allowed && !client)
        report_shortage(ENOMEM);
    if (!client) {
        close(socket);
        return;
    }
    *client = (struct client){.timeout.expire = time_out, .is_unauthenticated = true};
    if (!handshake_socket_start(&client->attempt, (struct watch){socket, serve_client}, EPOLLIN,
                                own_net_address.secret, is_local)) {
        free(client);
        return;
    }
    list_append(&unauthenticated, &client->link);
    unauthenticated_count++;
    timer_set(&client->timeout, settings.link_timeout * SECOND);
    serve_client(&client->attempt.watch, EPOLLIN);
    if (unauthenticated_count > UNAUTHENTICATED_LIMIT)
        evict_unauthenticated();
}

static void watch_listener(struct listener *listener, uint32_t events)
{
    if (watch_change(&listener->watch, events) != MPI_SUCCESS)
        error_fatal("cannot watch for connections: %s", strerror(errno));
}

static void resume_listening(struct timer *timer)
{
    watch_listener(CONTAINER_OF(timer, struct listener, pause), EPOLLIN);
}

/* The shortage may pass. If it does not, a rank that is connecting would wait for ever. */
static void pause_listening(struct listener *listener)
{
    if (listener->pauses++ * ACCEPT_PAUSE >= settings.link_timeout * SECOND)
        error_fatal(
            "for %d seconds (DUNLIN_LINK_TIMEOUT), no connection could be accepted: %s; see ulimit -n",
            (int)settings.link_timeout, strerror(errno));
    watch_listener(listener, 0);
    timer_set(&listener->pause, ACCEPT_PAUSE);
}

static void accept_clients(struct watch *watch, uint32_t events)
{
    (void)events;
    struct listener *listener = CONTAINER_OF(watch, struct listener, watch);
    int socket = accept4(watch->descriptor, NULL, NULL, SOCKET_FLAGS);
    bool is_shortage =
        socket < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM);
    if (!is_shortage)
        listener->pauses = 0;
    if (socket >= 0)
        add_client(socket, listener == &local_listener);
    else if (is_shortage && !raise_descriptor_limit() && !evict_unauthenticated())
        pause_listening(listener);
}

/* Takes over a socket that listens. False with errno set. */
static bool start_accepting(struct listener *listener, int descriptor)
{
    *listener = (struct listener){.watch = {descriptor, accept_clients}, .pause.expire = resume_listening};
    if (watch_start(&listener->watch, EPOLLIN) == MPI_SUCCESS)
        return true;
    close(descriptor);
    return false;
}

static int listen_on_network(void)
{
    int descriptor;
    uint16_t port;
    int error = tcp_port_listen(&descriptor, &port);
    if (error)
        return error;
    if (!start_accepting(&network_listener, descriptor))
        return fail(MPI_ERR_OTHER, "cannot watch for TCP connections: %s", strerror(errno));
    error = tcp_port_for_pings(port, &own_net_address.ping_port);
    if (error) {
        watch_stop(&network_listener.watch);
        close(descriptor);
        return error;
    }
    own_net_address.port = port;
    interfaces_find_speeds(&own_net_address.ips);
    socket_keep_alive(descriptor, (int)settings.link_timeout);
    return MPI_SUCCESS;
}

/* False with errno set. */
static bool listen_locally(void)
{
    struct sockaddr_un endpoint;
    socklen_t length = local_endpoint_make(&endpoint, own_net_address.secret);
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (descriptor < 0)
        return false;
    if (bind(descriptor, (struct sockaddr *)&endpoint, length) == 0 && listen(descriptor, INT_MAX) == 0)
        return start_accepting(&local_listener, descriptor);
    close(descriptor);
    return false;
}

int listener_start(void)
{
    if (own_net_address.port || own_net_address.shares_memory)
        return MPI_SUCCESS;
    own_net_address = (struct net_address){.transports = settings_named_transports()};
    host_copy(own_net_address.host, boot.host, sizeof boot.host);
    if (!token_draw(&own_net_address.secret))
        return fail(MPI_ERR_OTHER, "cannot draw a secret: %s", strerror(errno));
    int error = timers_open();
    if (!error && settings_allow_network())
        error = interfaces_load(&own_net_address.ips);
    if (!error && own_net_address.ips.count > 0)
        error = listen_on_network();
    if (error)
        return error;
    own_net_address.shares_memory = settings_allow_transport("shm") && listen_locally();
    if (own_net_address.port || own_net_address.shares_memory)
        return MPI_SUCCESS;
    if (settings_allow_transport("shm"))
        return fail(MPI_ERR_OTHER, "cannot listen on a local socket: %s", strerror(errno));
    return fail(MPI_ERR_OTHER,
                "DUNLIN_TRANSPORTS allows only TCP, but no network interface is up, not even loopback; "
                "unset it, or run \"ip link set lo up\"");
}
