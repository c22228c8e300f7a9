/* MPI_Comm_accept, MPI_Comm_connect and MPI_Comm_join, which connect groups that already run. */
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/settings.h"
#include "comm/construct.h"
#include "dynamic/dynamic.h"
#include "dynamic/join_groups.h"
#include "dynamic/port.h"
#include "engine/wait.h"
#include "node/watch.h"
#include "object/argument_checks.h"
#include "os/clock.h"

struct port_arguments {
    const char *name;
    MPI_Info info;
};

/* A port's name as it arrives on the program's socket. Nothing beyond it is read, since the rest is the
 * program's. */
struct incoming_name {
    struct watch watch;
    char name[PORT_NAME_LIMIT];
    size_t length;
    int cause;
    bool is_over;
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

/* Changes the timeout only if the info sets it. */
static int read_arguments(const struct port_arguments *arguments, int64_t *timeout)
{
    struct info *info;
    int error = check_pointer(arguments->name, "port_name");
    if (!error)
        error = check_root_info(arguments->info, "info", &info);
    const char *text = error ? NULL : info_find(info, "timeout");
    if (!text)
        return error;
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds >= 0 && seconds <= INT32_MAX))
        return fail(MPI_ERR_INFO_VALUE, "timeout is \"%s\", but must be a number of seconds", text);
    *timeout = (int64_t)(seconds * SECOND);
    return MPI_SUCCESS;
}

static int accept_at_root(void *subject, const struct writer *own, struct writer *other)
{
    const struct port_arguments *arguments = subject;
    int64_t timeout = FOREVER;
    struct port *port;
    int error = read_arguments(arguments, &timeout);
    if (!error)
        error = port_find(arguments->name, &port);
    return error ? error : port_accept(port, timeout, own, other);
}

static int connect_at_root(void *subject, const struct writer *own, struct writer *other)
{
    const struct port_arguments *arguments = subject;
    int64_t timeout = settings.port_timeout * SECOND;
    int error = read_arguments(arguments, &timeout);
    return error ? error : port_connect(arguments->name, timeout, own, other);
}

int comm_accept(const char *name, MPI_Info info, int root, struct comm *comm, struct comm **clients)
{
    return join_groups(comm, root, accept_at_root, &(struct port_arguments){name, info}, clients);
}

int comm_connect(const char *name, MPI_Info info, int root, struct comm *comm, struct comm **servers)
{
    return join_groups(comm, root, connect_at_root, &(struct port_arguments){name, info}, servers);
}

static void receive_name(struct watch *watch, uint32_t events)
{
    (void)events;
    struct incoming_name *incoming = CONTAINER_OF(watch, struct incoming_name, watch);
    ssize_t bytes = recv(watch->descriptor, incoming->name + incoming->length,
                         sizeof incoming->name - incoming->length, MSG_DONTWAIT);
    if (bytes > 0)
        incoming->length += bytes;
    else if (bytes == 0 || (errno != EAGAIN && errno != EINTR))
        incoming->cause = bytes == 0 ? ECONNRESET : errno;
    incoming->is_over = incoming->cause || incoming->length == sizeof incoming->name;
    if (incoming->is_over)
        watch_stop(watch);
}

static bool has_arrived(const struct wait *wait)
{
    return ((const struct incoming_name *)wait->subject)->is_over;
}

/* The socket must be quiescent, so it has room for a name. */
static int swap_names(const char name[PORT_NAME_LIMIT], struct incoming_name *incoming)
{
    int descriptor = incoming->watch.descriptor;
    errno = ENOBUFS;
    if (TEMP_FAILURE_RETRY(send(descriptor, name, PORT_NAME_LIMIT, MSG_NOSIGNAL)) != PORT_NAME_LIMIT)
        return fail(MPI_ERR_ARG, "fd is %d, which must be a connected socket: %s", descriptor,
                    strerror(errno));
    int error = watch_start(&incoming->watch, EPOLLIN);
    if (error)
        return error;
    engine_wait(&(struct wait){
        .is_over = has_arrived, .subject = incoming, .purpose = "for the other end of the socket"});
    if (incoming->cause)
        return fail(MPI_ERR_OTHER, "the other end of the socket did not join: %s", strerror(incoming->cause));
    if (incoming->name[PORT_NAME_LIMIT - 1] || !port_name_read(incoming->name, &(struct port_name){0}))
        return fail(MPI_ERR_OTHER, "the other end of the socket is not in Dunlin's MPI_Comm_join");
    return MPI_SUCCESS;
}

/* Both open a port, and the one whose name sorts first accepts. */
static int join_at_root(void *subject, const struct writer *own, struct writer *other)
{
    struct incoming_name incoming = {.watch = {*(int *)subject, receive_name}};
    char name[PORT_NAME_LIMIT] = "";
    struct port *port;
    int error = port_open(&port, name);
    if (error)
        return error;
    error = swap_names(name, &incoming);
    int64_t timeout = settings.port_timeout * SECOND;
    if (!error)
        error = strcmp(name, incoming.name) < 0 ? port_accept(port, timeout, own, other)
                                                : port_connect(incoming.name, timeout, own, other);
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
    error = join_groups(alone, 0, join_at_root, &descriptor, comm);
    comm_discard(&alone);
    return error;
}
