#include "net/fabric_route.h"

#include <stdlib.h>

#include "base/error.h"
#include "boot/boot.h"
#include "net/connect.h"
#include "net/listener.h"
#include "node/node.h"
#include "os/clock.h"

/* How long the fabric has to itself. Once it has reached some host, silence is far more likely a busy peer.
 */
#define HEAD_START SECOND
#define PROVEN_HEAD_START (10 * SECOND)
#define CHECK_INTERVAL (4 * SECOND)

/* Asking mpiexec holds this rank up, and a large job has millions of connections that wait. */
#define ASKING_INTERVAL (100 * MILLISECOND)

static bool has_fabric_worked;
static int64_t last_asked;

static bool is_on_this_host(int rank)
{
    return job_host_of(boot.job, rank) == job_host_of(boot.job, boot.rank);
}

static void start_tcp(struct connection *connection)
{
    connection->may_try_tcp = false;
    connector_start(connection);
}

/* With TCP out of the race, nothing else would tell a user why the job stands still. */
static void warn_once(struct connection *connection)
{
    if (connection->connector ||
        connection->silent_checks++ != settings.link_timeout * SECOND / CHECK_INTERVAL)
        return;
    error_print("rank %d on %s has not answered over the fabric for %d seconds%s%s. Waiting on, as it may be "
                "outside MPI; if not, `dunlin doctor --hosts` checks the link",
                connection->process.rank, connection->host, (int)settings.link_timeout,
                connection->failure ? ", and over TCP it " : "",
                connection->failure ? connection->failure : "");
}

static bool fail_if_ended(struct connection *connection)
{
    bool has_ended = boot_has_ended(connection->process.rank);
    last_asked = clock_now();
    if (!has_ended)
        return false;
    fabric_route_stop(connection);
    connection_fail(connection, "cannot be reached: it has ended");
    return true;
}

static void check(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, fabric_timer);
    timer_set(timer, CHECK_INTERVAL);
    if (clock_now() - last_asked >= ASKING_INTERVAL && fail_if_ended(connection))
        return;
    if (connection->may_try_tcp)
        start_tcp(connection);
    else
        warn_once(connection);
}

/* While the fabric has reached no host, an open connection that still tests it suggests that TCP will win
 * again. */
static int64_t head_start(void)
{
    if (has_fabric_worked)
        return PROVEN_HEAD_START;
    const struct connection *latest =
        open_connections.last ? CONTAINER_OF(open_connections.last, struct connection, open) : NULL;
    return latest && latest->carrier == CARRIER_STREAM_UNTIL_FABRIC_WORKS ? 0 : HEAD_START;
}

static bool greet(struct connection *connection, enum fabric_offer offer, struct net_address *other,
                  struct writer *fabric_address)
{
    int rank = connection->process.rank;
    if (boot_look_up_address(rank, fabric_address) != MPI_SUCCESS ||
        net_address_decode(job_address(connection->process), other) || other->fabric_length == 0)
        return false;
    connection->is_on_this_host = is_on_this_host(rank);
    memcpy(connection->host, other->host, sizeof connection->host);
    return connection_may_use_fabric(connection, offer, other->transports ? FABRIC_NAMED : FABRIC_ABLE) &&
           boot_look_up_fabric_address(rank, other->fabric_length, fabric_address) == MPI_SUCCESS &&
           net_callbacks.fabric->connect(connection, reader_of(fabric_address->bytes, fabric_address->length),
                                         other->secret);
}

/* A connection that must tell of a death, for want of a launcher that does, is a stream. */
bool fabric_route_start(struct connection *connection)
{
    struct process process = connection->process;
    struct net_address other;
    enum fabric_offer offer = process.job == boot.job && !connection->is_needed && net_callbacks.fabric
                                  ? net_callbacks.fabric->offer()
                                  : FABRIC_UNABLE;
    /* A job that lies on one host publishes no addresses. */
    if (offer == FABRIC_UNABLE || own_net_address.fabric_length == 0)
        return false;
    struct writer fabric_address = {0};
    bool is_greeted = greet(connection, offer, &other, &fabric_address);
    free(fabric_address.bytes);
    if (!is_greeted)
        return false;
    connection->awaits_fabric = true;
    connection->may_try_tcp = settings_allow_transport("tcp") &&
                              transports_allow(other.transports, TRANSPORT_TCP) && !node_is_local(process);
    connection->fabric_timer.expire = check;
    if (!node_is_local(process))
        timer_set(&connection->fabric_timer, connection->may_try_tcp ? head_start() : HEAD_START);
    return true;
}

void fabric_route_has_worked(const struct connection *connection)
{
    has_fabric_worked |= !connection->is_on_this_host;
}

void fabric_route_stop(struct connection *connection)
{
    if (connection->state == CONNECTION_OPEN && !connection->has_stream)
        fabric_route_has_worked(connection);
    connection->awaits_fabric = false;
    timer_cancel(&connection->fabric_timer);
}

void fabric_route_fail(struct connection *connection, const char *reason)
{
    if (!connection->awaits_fabric)
        return;
    fabric_route_stop(connection);
    if (node_is_local(connection->process) || fail_if_ended(connection))
        return;
    if (connection->may_try_tcp)
        start_tcp(connection);
    else if (!connection->connector)
        connection_fail(connection, "cannot be reached over the fabric: %s", reason);
}

struct connection *fabric_route_admit(int rank)
{
    struct connection *connection = connection_of((struct process){boot.job, rank});
    if (!connection)
        error_fatal("out of memory for a connection to rank %d", rank);
    if (connection->state > CONNECTION_OPEN ||
        (connection->state == CONNECTION_OPEN && !connection->endpoint))
        return NULL;
    connection->is_on_this_host |= is_on_this_host(rank);
    return connection;
}

bool fabric_route_may_open(struct connection *connection, const char host[HOST_LIMIT],
                           const struct common_settings *other)
{
    char conflict[CONFLICT_TEXT_LIMIT];
    if (connection->state >= CONNECTION_OPEN || connection->process.job != boot.job)
        return false;
    host_copy(connection->host, host, HOST_LIMIT);
    if (!common_settings_conflict(other, OF_THIS_JOB, boot.rank, conflict))
        return true;
    connection_refuse(connection, conflict);
    return false;
}

bool fabric_route_is_decided_here(const struct connection *connection)
{
    struct name own = name_of((struct process){boot.job, boot.rank});
    struct name other = name_of(connection->process);
    return compare_names(&own, &other) <= 0;
}
