/* The MPI functions that connect groups which already run: through a port, or over the program's socket. */
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/library_lock.h"
#include "base/settings.h"
#include "comm/construct.h"
#include "dynamic/dynamic.h"
#include "dynamic/join_groups.h"
#include "dynamic/port.h"
#include "engine/wait.h"
#include "node/watch.h"
#include "object/argument_checks.h"
#include "os/clock.h"

struct appointment {
    const char *name;
    MPI_Info info;
};

/* A port's name on its way over a socket. Nothing beyond it is read: the rest is the program's. */
struct delivery {
    struct watch watch;
    char name[PORT_NAME_LIMIT];
    size_t length;
    int cause;
};

int port_open_named(char *name)
{
    struct port *port;
    return port_open(&port, name);
}

int port_close_named(const char *name)
{
    struct port *port;
    int error = port_find(name, &port);
    if (!error)
        port_close(port);
    return error;
}

/* Leaves the patience alone unless the info sets it. */
static int read_appointment(const struct appointment *appointment, int64_t *patience)
{
    struct info *info;
    int error = check_pointer(appointment->name, "port_name");
    if (!error)
        error = check_root_info(appointment->info, "info", &info);
    const char *text = error ? NULL : info_find(info, "timeout");
    if (!text)
        return error;
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds >= 0 && seconds <= INT32_MAX))
        return fail(MPI_ERR_INFO_VALUE, "timeout is \"%s\", but must be a number of seconds", text);
    *patience = (int64_t)(seconds * SECOND);
    return MPI_SUCCESS;
}

static int serve(void *subject, const struct writer *own, struct writer *other)
{
    const struct appointment *appointment = subject;
    int64_t patience = FOREVER;
    struct port *port;
    int error = read_appointment(appointment, &patience);
    if (!error)
        error = port_find(appointment->name, &port);
    return error ? error : port_accept(port, patience, own, other);
}

static int call(void *subject, const struct writer *own, struct writer *other)
{
    const struct appointment *appointment = subject;
    int64_t patience = settings.port_timeout * SECOND;
    int error = read_appointment(appointment, &patience);
    return error ? error : port_connect(appointment->name, patience, own, other);
}

int comm_accept(const char *name, MPI_Info info, int root, struct comm *comm, struct comm **clients)
{
    return connect_groups(comm, root, serve, &(struct appointment){name, info}, clients);
}

int comm_connect(const char *name, MPI_Info info, int root, struct comm *comm, struct comm **servers)
{
    return connect_groups(comm, root, call, &(struct appointment){name, info}, servers);
}

static bool is_delivered(const struct delivery *delivery)
{
    return delivery->cause || delivery->length == sizeof delivery->name;
}

static void take_delivery(struct watch *watch, uint32_t events)
{
    (void)events;
    struct delivery *delivery = CONTAINER_OF(watch, struct delivery, watch);
    ssize_t bytes = recv(watch->descriptor, delivery->name + delivery->length,
                         sizeof delivery->name - delivery->length, MSG_DONTWAIT);
    if (bytes > 0)
        delivery->length += bytes;
    else if (bytes == 0 || (errno != EAGAIN && errno != EINTR))
        delivery->cause = bytes == 0 ? ECONNRESET : errno;
    if (is_delivered(delivery))
        watch_stop(watch);
}

static bool delivery_is_over(const struct wait *wait)
{
    return is_delivered(wait->subject);
}

/* The socket must be quiescent, so it has room for a name. */
static int swap_names(const char name[PORT_NAME_LIMIT], struct delivery *delivery)
{
    int descriptor = delivery->watch.descriptor;
    errno = ENOBUFS;
    if (TEMP_FAILURE_RETRY(send(descriptor, name, PORT_NAME_LIMIT, MSG_NOSIGNAL)) != PORT_NAME_LIMIT)
        return fail(MPI_ERR_ARG, "fd is %d, which must be a connected socket: %s", descriptor,
                    strerror(errno));
    int error = watch_start(&delivery->watch, EPOLLIN);
    if (error)
        return error;
    engine_wait(&(struct wait){
        .is_over = delivery_is_over, .subject = delivery, .purpose = "for the other end of the socket"});
    if (delivery->cause)
        return fail(MPI_ERR_OTHER, "the other end of the socket did not join: %s", strerror(delivery->cause));
    if (delivery->name[PORT_NAME_LIMIT - 1] || !port_name_read(delivery->name, &(struct port_name){0}))
        return fail(MPI_ERR_OTHER, "the other end of the socket is not in Dunlin's MPI_Comm_join");
    return MPI_SUCCESS;
}

/* Both open a port, and the one whose name sorts first accepts. */
static int join(void *subject, const struct writer *own, struct writer *other)
{
    struct delivery delivery = {.watch = {*(int *)subject, take_delivery}};
    char name[PORT_NAME_LIMIT] = "";
    struct port *port;
    int error = port_open(&port, name);
    if (error)
        return error;
    error = swap_names(name, &delivery);
    int64_t patience = settings.port_timeout * SECOND;
    if (!error)
        error = strcmp(name, delivery.name) < 0 ? port_accept(port, patience, own, other)
                                                : port_connect(delivery.name, patience, own, other);
    port_close(port);
    return error;
}

/* Threads may join at once, so each has a communicator of its own to stand for this process. */
int comm_join(int descriptor, struct comm **comm)
{
    struct comm *self = comm_predefined(COMM_SELF);
    struct comm *alone;
    int error = comm_from_group(&(struct group_call){.group = self->group}, &alone);
    if (error)
        return error;
    comm_inherit(alone, self);
    error = connect_groups(alone, 0, join, &descriptor, comm);
    comm_discard(&alone);
    return error;
}
