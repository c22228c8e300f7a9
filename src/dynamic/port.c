#include "dynamic/port.h"

#include <stdlib.h>

#include "base/hash.h"
#include "boot/boot.h"
#include "engine/peer.h"
#include "engine/wait.h"
#include "net/net.h"
#include "node/timer.h"
#include "os/clock.h"

/* One client's call at a port, as either side sees it. */
struct visit {
    struct link link;
    struct peer *peer; /* its job is held */
    uint32_t number;
    bool is_client;
    enum dynamic_step heard; /* STEP_KNOCK until the other side has replied */
    const struct port *port; /* while the visit queues for an accept */
    struct writer bytes;     /* the other side's */
};

struct deadline {
    struct timer timer;
    bool has_passed;
};

/* What a wait for the other side depends on. */
struct outlook {
    const struct port *port;
    const struct visit *visit;
    struct deadline deadline;
};

static struct list ports;
static struct list visits;

static void pass_deadline(struct timer *timer)
{
    CONTAINER_OF(timer, struct deadline, timer)->has_passed = true;
}

static void set_deadline(struct deadline *deadline, int64_t patience)
{
    *deadline = (struct deadline){.timer.ring = pass_deadline};
    if (patience != FOREVER)
        timer_set(&deadline->timer, patience);
}

/* A process may be both another's client and its server, so a packet says which end it is from. */
static int say(const struct visit *visit, enum dynamic_step step, const void *body, size_t length)
{
    struct header header = step_header(step);
    header.dynamic.visit = visit->number;
    header.dynamic.is_from_client = visit->is_client;
    return packet_send(visit->peer, &header, body, (int64_t)length);
}

/* The other side may be waiting with no deadline. */
static void decline(const struct visit *visit)
{
    if (!visit->peer->error && say(visit, STEP_DECLINE, NULL, 0) == MPI_ERR_NO_MEM)
        error_fatal("out of memory for declining a call at a port");
}

static struct visit *begin_visit(struct peer *peer, uint32_t number, bool is_client)
{
    struct visit *visit = peer ? malloc(sizeof *visit) : NULL;
    if (!visit)
        return NULL;
    *visit = (struct visit){.peer = peer, .number = number, .is_client = is_client, .heard = STEP_KNOCK};
    peer->process.job->holds++;
    list_append(&visits, &visit->link);
    return visit;
}

static void end_visit(struct visit *visit)
{
    list_remove(&visits, &visit->link);
    visit->peer->process.job->holds--;
    free(visit->bytes.bytes);
    free(visit);
}

static struct visit *find_visit(const struct peer *peer, uint32_t number, bool is_client)
{
    for (struct link *link = visits.first; link; link = link->next) {
        struct visit *visit = CONTAINER_OF(link, struct visit, link);
        if (visit->peer == peer && visit->number == number && visit->is_client == is_client)
            return visit;
    }
    return NULL;
}

static struct visit *first_in_queue(const struct port *port)
{
    for (struct link *link = visits.first; link; link = link->next)
        if (CONTAINER_OF(link, struct visit, link)->port == port)
            return CONTAINER_OF(link, struct visit, link);
    return NULL;
}

static struct port *port_numbered(uint64_t number)
{
    for (struct link *link = ports.first; link; link = link->next)
        if (CONTAINER_OF(link, struct port, link)->number == number)
            return CONTAINER_OF(link, struct port, link);
    return NULL;
}

static void hear_knock(struct peer *peer, uint32_t number, struct reader body)
{
    uint64_t port_number;
    get_raw(&body, &port_number, sizeof port_number);
    const struct port *port = body.failed ? NULL : port_numbered(port_number);
    struct visit *visit = port ? begin_visit(peer, number, false) : NULL;
    if (port && !visit)
        error_print("out of memory for a call at a port, which is turned away");
    if (!visit) {
        decline(&(struct visit){.peer = peer, .number = number});
        return;
    }
    visit->port = port;
    put_raw(&visit->bytes, body.next, body.left);
}

void port_hear(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    if (header->dynamic.step == STEP_KNOCK) {
        hear_knock(peer, header->dynamic.visit, reader_of(body, length));
        return;
    }
    bool is_from_client = header->dynamic.is_from_client;
    struct visit *visit = find_visit(peer, header->dynamic.visit, !is_from_client);
    if (!visit)
        return;
    /* All that a client can say while it queues is that it gives up. */
    if (visit->port) {
        end_visit(visit);
        return;
    }
    visit->heard = header->dynamic.step;
    if (length > 0)
        put_raw(&visit->bytes, body, length);
}

/* Numbers are scattered so that a slip in a name does not lead to another port. */
int port_open(struct port **result, char name[PORT_NAME_LIMIT])
{
    static uint64_t opened;
    char packed_address[ADDRESS_TEXT_LIMIT];
    int error = net_own_address_text(packed_address);
    if (error)
        return error;
    struct port *port = malloc(sizeof *port);
    if (!port)
        return fail_no_memory("a port");
    uint64_t number = hash_combine(process_hash((struct process){boot.job, boot.rank}), ++opened);
    *port = (struct port){.number = number, .references = 1};
    list_append(&ports, &port->link);
    port_name_write(name, number, packed_address);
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
    for (struct visit *visit; (visit = first_in_queue(port));) {
        decline(visit);
        end_visit(visit);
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
    const struct outlook *outlook = wait->subject;
    return outlook->port->is_closed || outlook->deadline.has_passed || first_in_queue(outlook->port);
}

static bool has_reply(const struct wait *wait)
{
    const struct outlook *outlook = wait->subject;
    return outlook->visit->heard != STEP_KNOCK || outlook->visit->peer->error || outlook->deadline.has_passed;
}

static void await_reply(const struct visit *visit, int64_t patience, const char *purpose)
{
    struct outlook outlook = {.visit = visit};
    set_deadline(&outlook.deadline, patience);
    engine_wait(&(struct wait){.is_over = has_reply, .subject = &outlook, .purpose = purpose});
    timer_cancel(&outlook.deadline.timer);
}

static int take_bytes(const struct visit *visit, struct writer *bytes)
{
    put_raw(bytes, visit->bytes.bytes, visit->bytes.length);
    return visit->bytes.failed || bytes->failed ? fail_no_memory("the other group's description")
                                                : MPI_SUCCESS;
}

/* The client may confirm at any moment, so no deadline applies. One that is lost is no error. */
static int answer(struct visit *visit, const struct writer *own)
{
    visit->port = NULL;
    int error = say(visit, STEP_ANSWER, own->bytes, own->length);
    if (!error)
        await_reply(visit, FOREVER, "for a client to confirm");
    return visit->peer->error ? MPI_SUCCESS : error;
}

int port_accept(struct port *port, int64_t patience, const struct writer *own, struct writer *other)
{
    struct outlook outlook = {.port = port};
    set_deadline(&outlook.deadline, patience);
    port->references++;
    int error = MPI_SUCCESS;
    for (bool is_done = false; !is_done && !error;) {
        engine_wait(&(struct wait){.is_over = has_client, .subject = &outlook, .purpose = "for a client"});
        struct visit *visit = first_in_queue(port);
        if (visit) {
            error = answer(visit, own);
            is_done = visit->heard == STEP_CONFIRM;
            if (is_done)
                error = take_bytes(visit, other);
            end_visit(visit);
        } else if (port->is_closed) {
            error = fail(MPI_ERR_PORT, "the port was closed while this call waited for a client");
        } else {
            error = fail(MPI_ERR_PORT, "no client came within the time that the info key \"timeout\" allows");
        }
    }
    timer_cancel(&outlook.deadline.timer);
    release_port(port);
    return error;
}

static int explain_no_answer(const struct visit *visit, int64_t patience)
{
    if (visit->heard == STEP_DECLINE)
        return fail(MPI_ERR_PORT, "the port is closed");
    if (visit->peer->error)
        return fail(MPI_ERR_PORT, "the port is dead: %s",
                    visit->peer->failure ? visit->peer->failure : "memory ran out for the reason");
    decline(visit);
    return fail(MPI_ERR_PORT,
                "nobody accepted at the port within %g seconds; the info key \"timeout\" or "
                "DUNLIN_PORT_TIMEOUT can allow more",
                (double)patience / SECOND);
}

static int pay_visit(struct visit *visit, uint64_t port_number, int64_t patience, const struct writer *own,
                     struct writer *other)
{
    struct writer knock = {0};
    put_raw(&knock, &port_number, sizeof port_number);
    put_raw(&knock, own->bytes, own->length);
    int error = knock.failed ? fail_no_memory("a group's description")
                             : say(visit, STEP_KNOCK, knock.bytes, knock.length);
    free(knock.bytes);
    if (error && !visit->peer->error)
        return error;
    await_reply(visit, patience, "for the server to accept");
    if (visit->heard != STEP_ANSWER)
        return explain_no_answer(visit, patience);
    error = take_bytes(visit, other);
    return first_error(error, say(visit, error ? STEP_DECLINE : STEP_CONFIRM, NULL, 0));
}

/* Numbers wrap, so one that a waiting client still has is passed over. The count starts just before it wraps,
 * so that tests cross that point. */
static uint32_t number_visit(const struct peer *server)
{
    static uint32_t latest = UINT32_MAX - 1;
    do
        latest++;
    while (find_visit(server, latest, true));
    return latest;
}

int port_connect(const char *text, int64_t patience, const struct writer *own, struct writer *other)
{
    struct port_name name;
    struct process server;
    int error = read_name(text, &name);
    if (!error)
        error = net_read_address_text(name.packed_address, name.packed_address_length, &server);
    if (error)
        return error;
    struct peer *peer = peer_of(server);
    struct visit *visit = begin_visit(peer, number_visit(peer), true);
    job_release(server.job);
    if (!visit)
        return fail_no_memory("a call at a port");
    error = pay_visit(visit, name.number, patience, own, other);
    end_visit(visit);
    return error;
}
