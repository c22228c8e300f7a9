/* The socket that was read last is read again at once, which saves a system call on each message. Pipes are
 * read until they have been idle for a while, and from then on their writer rings. */
#include "transport/tcp/polling.h"

#include "os/clock.h"
#include "transport/tcp/coalescing.h"

enum { POLLS_PER_EPOLL = 16, IDLE_POLLS_OF_PIPES = 4096, STREAK_TO_UNWATCH = 32 };

/* A network that has been idle this long gets one look in each interval, to spare shared memory's latency. */
#define IDLE_TIME (200 * MICROSECOND)
#define IDLE_INTERVAL (2 * MICROSECOND)

static struct {
    struct list pipes;
    bool is_sleeping; /* a thread sleeps, so even the writers of polled pipes must ring */

    int socket_count;
    struct connection *hot_socket;
    int streak;         /* reads of it with no sleep and no other socket between */
    bool is_expecting;  /* since the last poll */
    bool expects_epoll; /* what is expected will not come from reading the hot socket */
    unsigned polls;
    int64_t active_at;
    int64_t polled_at;
} polling;

static bool is_local(const struct connection *connection)
{
    return stream_is_local(&connection->frames.stream);
}

static void start_polling_pipes(struct connection *connection)
{
    if (!connection->is_polled)
        list_append(&polling.pipes, &connection->polled);
    connection->is_polled = true;
    connection->idle_polls = 0;
    pipes_set_polling(&connection->frames.stream.pipes, !polling.is_sleeping);
}

static void stop_polling_pipes(struct connection *connection)
{
    connection->is_polled = false;
    pipes_set_polling(&connection->frames.stream.pipes, false);
    list_remove(&polling.pipes, &connection->polled);
}

static void end_streak(void)
{
    if (polling.hot_socket)
        stream_set_watched(&polling.hot_socket->frames.stream, true);
    polling.streak = 0;
}

static void set_hot_socket(struct connection *connection)
{
    end_streak();
    polling.hot_socket = connection;
}

/* Each poll reads the hot socket anyway, so only a sleeper needs its watch. */
static void extend_streak(void)
{
    if (!polling.is_sleeping && polling.streak < STREAK_TO_UNWATCH && ++polling.streak == STREAK_TO_UNWATCH)
        stream_set_watched(&polling.hot_socket->frames.stream, false);
}

void polling_set_sleeping(bool is_sleeping)
{
    end_streak();
    polling.is_sleeping = is_sleeping;
    for (struct link *link = polling.pipes.first; link; link = link->next)
        pipes_set_polling(&CONTAINER_OF(link, struct connection, polled)->frames.stream.pipes, !is_sleeping);
}

/* Polling stops before the last read, which takes what was written without a ring. */
static bool serve_pipes(struct connection *connection)
{
    if (++connection->idle_polls > IDLE_POLLS_OF_PIPES)
        stop_polling_pipes(connection);
    enum arrival arrival = connection_serve(connection);
    if (arrival == ARRIVED_SOME && connection->is_polled)
        connection->idle_polls = 0;
    else if (arrival == ARRIVED_SOME)
        start_polling_pipes(connection);
    return arrival != ARRIVED_NOTHING;
}

void polling_add(struct connection *connection)
{
    if (is_local(connection))
        return;
    connection->is_counted = true;
    polling.socket_count++;
    set_hot_socket(connection);
}

void polling_remove(struct connection *connection)
{
    if (connection->is_polled)
        stop_polling_pipes(connection);
    if (connection == polling.hot_socket)
        polling.hot_socket = NULL;
    polling.socket_count -= connection->is_counted;
    connection->is_counted = false;
}

/* Beside a fabric a connection carries next to nothing, so it is left to its watch. */
void polling_mark_ready(struct connection *connection)
{
    if (is_local(connection)) {
        start_polling_pipes(connection);
    } else if (connection->is_counted) {
        set_hot_socket(connection);
        polling.is_expecting = true;
    }
}

void polling_expect(struct connection *connection)
{
    if (connection->state == CONNECTION_OPEN && is_local(connection))
        return;
    polling.is_expecting = true;
    polling.expects_epoll |= connection->state != CONNECTION_OPEN || connection->frames.stream.is_full;
}

static bool poll_pipes(void)
{
    bool is_active = false;
    for (struct link *link = polling.pipes.first, *next; link; link = next) {
        next = link->next;
        is_active |= serve_pipes(CONTAINER_OF(link, struct connection, polled));
    }
    return is_active;
}

static bool network_is_due(void)
{
    int64_t now = clock_now();
    if (polling.is_expecting)
        polling.active_at = now;
    polling.is_expecting = false;
    if (now - polling.active_at > IDLE_TIME && now - polling.polled_at < IDLE_INTERVAL)
        return false;
    polling.polled_at = now;
    return true;
}

static bool poll_network(void)
{
    enum arrival arrival = polling.hot_socket ? connection_serve(polling.hot_socket) : ARRIVED_NOTHING;
    if (arrival == ARRIVED_SOME && polling.hot_socket)
        extend_streak();
    bool is_active = arrival != ARRIVED_NOTHING;
    polling.is_expecting |= is_active;
    bool others_matter = polling.expects_epoll || polling.socket_count > (polling.hot_socket != NULL);
    if ((others_matter && !is_active) || ++polling.polls % POLLS_PER_EPOLL == 0) {
        polling.expects_epoll = false;
        is_active |= watch_poll();
    }
    return is_active;
}

bool polling_run(void)
{
    burst_end();
    bool is_active = polling.pipes.first && poll_pipes();
    if ((polling.socket_count > 0 || polling.expects_epoll) && network_is_due())
        is_active |= poll_network();
    return is_active;
}
