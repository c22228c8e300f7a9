#include "dynamic/port.h"

#include <stdlib.h>

#include "base/hash.h"
#include "boot/boot.h"
#include "engine/peer.h"
#include "engine/wait.h"
#include "net/net.h"
#include "node/timer.h"
#include "os/clock.h"

/* One client's connection request, at the client or at the server. */
struct handshake {
    struct link link;
    struct peer *peer; /* its job is held */
    uint32_t number;
    bool is_client;
    enum dynamic_step last_step; /* DYNAMIC_CONNECT until the other side has replied */
    const struct port *port;     /* while the request waits for an accept */
    struct writer bytes;         /* the other side's */
};

/* The subject of a wait for a client or for a reply. */
struct port_wait {
    const struct port *port;
    const struct handshake *handshake;
    struct timer timer;
    bool has_timed_out;
};

static struct list ports;
static struct list handshakes;

static void time_out(struct timer *timer)
{
    CONTAINER_OF(timer, struct port_wait, timer)->has_timed_out = true;
}

static void start_timer(struct port_wait *state, int64_t timeout)
{
    state->timer.expire = time_out;
    if (timeout != FOREVER)
        timer_set(&state->timer, timeout);
}

/* A process may be both another's client and its server, so a packet says which end it is from. */
static int send_step(const struct handshake *handshake, enum dynamic_step step, const void *body,
                     size_t length)
{
    struct header header = step_header(step);
    header.dynamic.handshake = handshake->number;
    header.dynamic.is_from_client = handshake->is_client;
    return packet_send(handshake->peer, &header, body, (int64_t)length);
}

/* The other side may be waiting with no deadline. */
static void decline(const struct handshake *handshake)
{
    if (!handshake->peer->error && send_step(handshake, DYNAMIC_DECLINE, NULL, 0) == MPI_ERR_NO_MEM)
        error_fatal("out of memory for declining a connection at a port");
}

static struct handshake *begin_handshake(struct peer *peer, uint32_t number, bool is_client)
{
    struct handshake *handshake = peer ? malloc(sizeof *handshake) : NULL;
    if (!handshake)
        return NULL;
    *handshake = (struct handshake){
        .peer = peer, .number = number, .is_client = is_client, .last_step = DYNAMIC_CONNECT};
    peer->process.job->holds++;
    list_append(&handshakes, &handshake->link);
    return handshake;
}

static void end_handshake(struct handshake *handshake)
{
    list_remove(&handshakes, &handshake->link);
    handshake->peer->process.job->holds--;
    free(handshake->bytes.bytes);
    free(handshake);
}

static struct handshake *find_handshake(const struct peer *peer, uint32_t number, bool is_client)
{
    for (struct link *link = handshakes.first; link; link = link->next) {
        struct handshake *handshake = CONTAINER_OF(link, struct handshake, link);
        if (handshake->peer == peer && handshake->number == number && handshake->is_client == is_client)
            return handshake;
    }
    return NULL;
}

static struct handshake *first_in_queue(const struct port *port)
{
    for (struct link *link = handshakes.first; link; link = link->next)
        if (CONTAINER_OF(link, struct handshake, link)->port == port)
            return CONTAINER_OF(link, struct handshake, link);
    return NULL;
}

static struct port *port_numbered(uint64_t number)
{
    for (struct link *link = ports.first; link; link = link->next)
        if (CONTAINER_OF(link, struct port, link)->number == number)
            return CONTAINER_OF(link, struct port, link);
    return NULL;
}

static void handle_connect(struct peer *peer, uint32_t number, struct reader body)
{
    uint64_t port_number;
    get_raw(&body, &port_number, sizeof port_number);
    const struct port *port = body.failed ? NULL : port_numbered(port_number);
    struct handshake *handshake = port ? begin_handshake(peer, number, false) : NULL;
    if (port && !handshake)
        error_print("out of memory for a connection at a port, which is declined");
    if (!handshake) {
        decline(&(struct handshake){.peer = peer, .number = number});
        return;
    }
    handshake->port = port;
    put_raw(&handshake->bytes, body.next, body.left);
}

void port_handle_packet(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    if (header->dynamic.step == DYNAMIC_CONNECT) {
        handle_connect(peer, header->dynamic.handshake, reader_of(body, length));
        return;
    }
    bool is_from_client = header->dynamic.is_from_client;
    struct handshake *handshake = find_handshake(peer, header->dynamic.handshake, !is_from_client);
    if (!handshake)
        return;
    /* A client that is still queued can only give up. */
    if (handshake->port) {
        end_handshake(handshake);
        return;
    }
    handshake->last_step = header->dynamic.step;
    if (length > 0)
        put_raw(&handshake->bytes, body, length);
}

/* Numbers are scattered so that a typo in a name does not lead to another port. */
int port_open(struct port **result, char name[PORT_NAME_LIMIT])
{
    static uint64_t opened;
    char address[ADDRESS_TEXT_LIMIT];
    int error = net_own_address_text(address);
    if (error)
        return error;
    struct port *port = malloc(sizeof *port);
    if (!port)
        return fail_no_memory("a port");
    uint64_t number = hash_combine(process_hash((struct process){boot.job, boot.rank}), ++opened);
    *port = (struct port){.number = number, .references = 1};
    list_append(&ports, &port->link);
    port_name_write(name, number, address);
    *result = port;
    return MPI_SUCCESS;
}

static int read_name(const char *text, struct port_name *name)
{
    if (port_name_read(text, name))
        return MPI_SUCCESS;
    return fail(MPI_ERR_PORT, "\"%.40s\" is not a port's name, as MPI_Open_port gives", text);
}

int port_find(const char *text, struct port **port)
{
    struct port_name name;
    int error = read_name(text, &name);
    if (error)
        return error;
    *port = port_numbered(name.number);
    return *port ? MPI_SUCCESS : fail(MPI_ERR_PORT, "the port is closed, or another process opened it");
}

static void release_port(struct port *port)
{
    if (--port->references == 0)
        free(port);
}

void port_close(struct port *port)
{
    for (struct handshake *handshake; (handshake = first_in_queue(port));) {
        decline(handshake);
        end_handshake(handshake);
    }
    list_remove(&ports, &port->link);
    port->is_closed = true;
    release_port(port);
}

void ports_close_all(void)
{
    while (ports.first)
        port_close(CONTAINER_OF(ports.first, struct port, link));
}

static bool has_client(const struct wait *wait)
{
    const struct port_wait *state = wait->subject;
    return state->port->is_closed || state->has_timed_out || first_in_queue(state->port);
}

static bool has_reply(const struct wait *wait)
{
    const struct port_wait *state = wait->subject;
    return state->handshake->last_step != DYNAMIC_CONNECT || state->handshake->peer->error ||
           state->has_timed_out;
}

static void await_reply(const struct handshake *handshake, int64_t timeout, const char *purpose)
{
    struct port_wait state = {.handshake = handshake};
    start_timer(&state, timeout);
    engine_wait(&(struct wait){.is_over = has_reply, .subject = &state, .purpose = purpose});
    timer_cancel(&state.timer);
}

static int take_bytes(const struct handshake *handshake, struct writer *bytes)
{
    put_raw(bytes, handshake->bytes.bytes, handshake->bytes.length);
    return handshake->bytes.failed || bytes->failed ? fail_no_memory("the other group's description")
                                                    : MPI_SUCCESS;
}

/* The client may confirm at any moment, so no deadline applies. One that is lost is no error. */
static int run_server_side(struct handshake *handshake, const struct writer *own)
{
    handshake->port = NULL;
    int error = send_step(handshake, DYNAMIC_ACCEPT, own->bytes, own->length);
    if (!error)
        await_reply(handshake, FOREVER, "for a client to confirm");
    return handshake->peer->error ? MPI_SUCCESS : error;
}

int port_accept(struct port *port, int64_t timeout, const struct writer *own, struct writer *other)
{
    struct port_wait state = {.port = port};
    start_timer(&state, timeout);
    port->references++;
    int error = MPI_SUCCESS;
    for (bool is_done = false; !is_done && !error;) {
        engine_wait(&(struct wait){.is_over = has_client, .subject = &state, .purpose = "for a client"});
        struct handshake *handshake = first_in_queue(port);
        if (handshake) {
            error = run_server_side(handshake, own);
            is_done = handshake->last_step == DYNAMIC_CONFIRM;
            if (is_done)
                error = take_bytes(handshake, other);
            end_handshake(handshake);
        } else if (port->is_closed) {
            error = fail(MPI_ERR_PORT, "the port was closed while this call waited for a client");
        } else {
            error = fail(MPI_ERR_PORT, "no client came within the time that the info key \"timeout\" allows");
        }
    }
    timer_cancel(&state.timer);
    release_port(port);
    return error;
}

static int explain_not_accepted(const struct handshake *handshake, int64_t timeout)
{
    if (handshake->last_step == DYNAMIC_DECLINE)
        return fail(MPI_ERR_PORT, "the port is closed");
    if (handshake->peer->error)
        return fail(MPI_ERR_PORT, "the port is dead: %s",
                    handshake->peer->failure ? handshake->peer->failure : "memory ran out for the reason");
    decline(handshake);
    return fail(MPI_ERR_PORT,
                "nobody accepted at the port within %g seconds; the info key \"timeout\" or "
                "DUNLIN_PORT_TIMEOUT can allow more",
                (double)timeout / SECOND);
}

static int run_client_side(struct handshake *handshake, uint64_t port_number, int64_t timeout,
                           const struct writer *own, struct writer *other)
{
    struct writer request = {0};
    put_raw(&request, &port_number, sizeof port_number);
    put_raw(&request, own->bytes, own->length);
    int error = request.failed ? fail_no_memory("a group's description")
                               : send_step(handshake, DYNAMIC_CONNECT, request.bytes, request.length);
    free(request.bytes);
    if (error && !handshake->peer->error)
        return error;
    await_reply(handshake, timeout, "for the server to accept");
    if (handshake->last_step != DYNAMIC_ACCEPT)
        return explain_not_accepted(handshake, timeout);
    error = take_bytes(handshake, other);
    return first_error(error, send_step(handshake, error ? DYNAMIC_DECLINE : DYNAMIC_CONFIRM, NULL, 0));
}

/* Numbers wrap, so one that a waiting client still has is passed over. The count starts just before it wraps,
 * so that tests cross that point. */
static uint32_t next_handshake_number(const struct peer *server)
{
    static uint32_t latest = UINT32_MAX - 1;
    do
        latest++;
    while (find_handshake(server, latest, true));
    return latest;
}

int port_connect(const char *text, int64_t timeout, const struct writer *own, struct writer *other)
{
    struct port_name name;
    struct process server;
    int error = read_name(text, &name);
    if (!error)
        error = net_read_address_text(name.address, name.address_length, &server);
    if (error)
        return error;
    struct peer *peer = peer_of(server);
    struct handshake *handshake = begin_handshake(peer, next_handshake_number(peer), true);
    job_release(server.job);
    if (!handshake)
        return fail_no_memory("a connection at a port");
    error = run_client_side(handshake, name.number, timeout, own, other);
    end_handshake(handshake);
    return error;
}
