#include "transport/tcp/tcp.h"

#include "base/error.h"
#include "boot/boot.h"
#include "net/listener.h"
#include "os/system.h"
#include "transport/shm/shm.h"
#include "transport/tcp/polling.h"
#include "transport/ucx/ucx.h"

/* No event says that the other host has acknowledged everything. */
#define FLUSH_INTERVAL (200 * MICROSECOND)

int net_own_address(struct packed_address *packed_address)
{
    int error = listener_start();
    if (!error)
        net_address_encode(&own_net_address, PACKED_ADDRESS_LIMIT, packed_address);
    return error;
}

int net_own_address_text(char text[ADDRESS_TEXT_LIMIT])
{
    struct name name = name_of((struct process){boot.job, boot.rank});
    int error = listener_start();
    if (!error)
        address_text_encode(&name, &own_net_address, text);
    return error;
}

int net_read_address_text(const char *text, size_t length, struct process *process)
{
    struct name name;
    struct packed_address packed_address;
    const char *flaw = address_text_decode(text, length, &name, &packed_address);
    if (flaw)
        return fail(MPI_ERR_PORT, "the port's name %s", flaw);
    int error = listener_start();
    if (error)
        return error;
    *process = (struct process){job_intern(name.job, name.job_size), name.rank};
    if (!process->job)
        return fail_no_memory("another job");
    error = job_address(*process) ? MPI_SUCCESS : job_set_address(*process, &packed_address);
    if (error)
        job_release(process->job);
    return error;
}

static bool shared_memory_reaches_all(void)
{
    for (int rank = 0; rank < boot.job->size; rank++)
        if (rank != boot.rank && !node_is_local((struct process){boot.job, rank}))
            return false;
    return true;
}

static int tcp_open(void)
{
    if (shared_memory_reaches_all())
        return MPI_SUCCESS;
    struct packed_address packed_address;
    int error = net_own_address(&packed_address);
    return error ? error : boot_publish_address(&packed_address);
}

static bool tcp_attach(struct peer *peer)
{
    if (listener_start() != MPI_SUCCESS)
        return false;
    peer->link = connection_of(peer->process);
    if (!peer->link)
        error_fatal("out of memory for a channel to rank %d", peer->process.rank);
    return true;
}

static bool tcp_send(struct peer *peer)
{
    bool is_sent = connection_send(peer->link, &peer->transmission);
    polling_expect(peer->link);
    return is_sent;
}

static void wake_only(struct timer *timer)
{
    (void)timer;
}

/* The engine asks only once it has nothing left to send, so half a packet is one that it gave up on. */
static bool is_flushed(struct frames *frames, bool is_last)
{
    if (frames->is_writing)
        return true;
    if (is_last && !frames->said_done) {
        frames_say(frames, NOTE_DONE);
        stream_hasten(&frames->stream);
    }
    return !frames->notes_owed && stream_is_delivered(&frames->stream);
}

static bool tcp_is_flushed(bool is_last)
{
    static struct timer next_look = {.ring = wake_only};
    bool are_flushed = true;
    for (struct link *link = open_connections.first; link; link = link->next)
        are_flushed &= is_flushed(&CONTAINER_OF(link, struct connection, open)->frames, is_last);
    if (!are_flushed)
        timer_set_unless_pending(&next_look, FLUSH_INTERVAL);
    return are_flushed;
}

static bool tcp_has_left(const struct peer *peer)
{
    const struct connection *connection = connection_find(peer->process);
    return connection && connection->state == CONNECTION_FINISHED &&
           ucx_endpoint_is_drained(connection->ucx_endpoint);
}

static void tcp_forget(struct peer *peer)
{
    struct connection *connection = connection_find(peer->process);
    if (connection)
        connection_forget(connection);
}

static void tcp_drop_dead(struct peer *peer)
{
    struct connection *connection = node_is_local(peer->process) ? NULL : connection_of(peer->process);
    if (connection)
        connection_drop_dead(connection);
}

static int64_t tcp_prepare_sleep(void)
{
    polling_set_sleeping(true);
    return FOREVER;
}

static void tcp_wake_up(void)
{
    polling_set_sleeping(false);
}

const struct transport tcp_transport = {
    .name = "tcp",
    .eager_limit = 128 * KIB,
    .open = tcp_open,
    .attach = tcp_attach,
    .send = tcp_send,
    .poll = polling_run,
    .is_flushed = tcp_is_flushed,
    .has_left = tcp_has_left,
    .forget = tcp_forget,
    .drop_dead = tcp_drop_dead,
    .prepare_sleep = tcp_prepare_sleep,
    .wake_up = tcp_wake_up,
};
