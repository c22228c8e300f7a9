#include "net/net.h"

#include "base/error.h"
#include "boot/boot.h"
#include "net/connection.h"
#include "net/listener.h"
#include "net/liveness.h"
#include "node/node.h"
#include "os/clock.h"

/* No event says that the other host has acknowledged everything. */
#define FLUSH_INTERVAL (200 * MICROSECOND)

struct net_callbacks net_callbacks;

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

/* A fabric address that is too long for the launcher passes over a stream instead. */
static int publish_addresses(void)
{
    struct packed_address own;
    struct reader on_fabric = {0};
    int error = listener_start();
    if (error)
        return error;
    if (net_callbacks.fabric && net_callbacks.fabric->offer() != FABRIC_UNABLE)
        on_fabric = net_callbacks.fabric->address();
    if (on_fabric.left > FABRIC_ADDRESS_LIMIT)
        on_fabric.left = 0;
    own_net_address.fabric_length = (uint16_t)on_fabric.left;
    net_address_encode(&own_net_address, PACKED_ADDRESS_LIMIT, &own);
    return boot_publish_address(&own, on_fabric);
}

int net_open(void)
{
    int error = shared_memory_reaches_all() ? MPI_SUCCESS : publish_addresses();
    return error ? error : liveness_start();
}

void net_resume(void)
{
    if (net_callbacks.fabric)
        net_callbacks.fabric->resume();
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
    if (is_last && !frames->has_sent_done) {
        frames_send_close(frames, CLOSE_DONE);
        stream_quick_ack(&frames->stream);
    }
    return !frames_are_queued(frames) && stream_is_delivered(&frames->stream);
}

bool net_is_flushed(bool is_last)
{
    static struct timer next_check = {.expire = wake_only};
    if (is_last && !liveness_may_leave())
        return false;
    if (is_last && net_callbacks.fabric && !net_callbacks.fabric->flush_for_exit())
        return false;
    bool are_flushed = true;
    for (struct link *link = open_connections.first; link; link = link->next)
        are_flushed &= is_flushed(&CONTAINER_OF(link, struct connection, open)->frames, is_last);
    if (!are_flushed)
        timer_set_unless_pending(&next_check, FLUSH_INTERVAL);
    return are_flushed;
}

bool net_has_left(struct process process)
{
    const struct connection *connection = connection_find(process);
    if (!connection || connection->state < CONNECTION_OPEN || connection->state == CONNECTION_BROKEN)
        return false;
    bool has_exited = connection->state == CONNECTION_FINISHED;
    bool is_drained = !connection->endpoint || net_callbacks.fabric->is_drained(connection->endpoint);
    return connection->has_stream ? has_exited && is_drained : has_exited || is_drained;
}

void net_forget(struct process process)
{
    struct connection *connection = connection_find(process);
    if (connection)
        connection_forget(connection);
}

void net_drop_dead(struct process process)
{
    struct connection *connection = connection_of(process);
    if (connection)
        connection_drop_dead(connection);
}
