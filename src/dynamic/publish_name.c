/* MPI_Publish_name and its kin. A name goes to two name services: that of mpiexec's host, which all ranks of
 * its jobs reach wherever they run, and that of this process's host, for processes that were started there in
 * another way. */
#include <errno.h>
#include <stdio.h>

#include "boot/control_socket.h"
#include "dynamic/dynamic.h"
#include "wire/name_service.h"

static int ask_mpiexec(enum name_service_action action, const char *service,
                       char port[NAME_SERVICE_TEXT_LIMIT], int *cause)
{
    struct writer message = control_socket_message(CONTROL_NAME);
    put_number(&message, action);
    put_text(&message, service);
    put_text(&message, port);
    struct control_reply reply;
    int error = control_socket_send(&message);
    if (!error)
        error = control_socket_await(CONTROL_NAMED, &reply);
    if (error)
        return error;
    *cause = get_number(&reply.fields, 0, INT32_MAX);
    snprintf(port, NAME_SERVICE_TEXT_LIMIT, "%s", get_text(&reply.fields));
    return MPI_SUCCESS;
}

/* Gives the outcome as name_service_act does. The name services are often one, so only mpiexec's can refuse
 * to publish. */
static int act(enum name_service_action action, const char *service, char port[NAME_SERVICE_TEXT_LIMIT],
               int *cause)
{
    *cause = ENOENT;
    int error = control_socket_descriptor >= 0 ? ask_mpiexec(action, service, port, cause) : MPI_SUCCESS;
    bool is_settled = action == NAME_SERVICE_LOOKUP ? *cause == 0 : *cause == EEXIST;
    if (error || is_settled)
        return error;
    int local_cause = name_service_act(action, service, port, 0);
    if (*cause)
        *cause = local_cause;
    return MPI_SUCCESS;
}

static int check_length(const char *text, const char *name, int error_class)
{
    if (*text && strnlen(text, NAME_SERVICE_TEXT_LIMIT) < NAME_SERVICE_TEXT_LIMIT)
        return MPI_SUCCESS;
    return fail(error_class, "%s must have from 1 to %d characters", name, NAME_SERVICE_TEXT_LIMIT - 1);
}

static int change(enum name_service_action action, const char *service, const char *port)
{
    char copy[NAME_SERVICE_TEXT_LIMIT];
    snprintf(copy, sizeof copy, "%s", port);
    int cause;
    int error = check_length(service, "service_name", MPI_ERR_SERVICE);
    if (!error)
        error =
            check_length(port, "port_name", action == NAME_SERVICE_PUBLISH ? MPI_ERR_PORT : MPI_ERR_SERVICE);
    if (!error)
        error = act(action, service, copy, &cause);
    if (error || !cause)
        return error;
    if (cause == EEXIST)
        return fail(MPI_ERR_SERVICE, "\"%.200s\" is published already, by a process that still runs",
                    service);
    if (cause == ENOENT)
        return fail(MPI_ERR_SERVICE, "\"%.200s\" is not published with this port's name", service);
    return fail(MPI_ERR_SERVICE, "cannot get System V shared memory for the name: %s", strerror(cause));
}

int name_publish(const char *service, const char *port)
{
    return change(NAME_SERVICE_PUBLISH, service, port);
}

int name_unpublish(const char *service, const char *port)
{
    return change(NAME_SERVICE_UNPUBLISH, service, port);
}

int name_look_up(const char *service, char *port)
{
    char found[NAME_SERVICE_TEXT_LIMIT] = "";
    int cause;
    int error = check_length(service, "service_name", MPI_ERR_NAME);
    if (!error)
        error = act(NAME_SERVICE_LOOKUP, service, found, &cause);
    if (error)
        return error;
    if (cause)
        return fail(MPI_ERR_NAME,
                    "no running process of this user has published \"%.200s\" on this host or on "
                    "mpiexec's",
                    service);
    size_t length = strlen(found);
    if (length >= MPI_MAX_PORT_NAME)
        return fail(MPI_ERR_PORT, "the published port's name is longer than MPI_MAX_PORT_NAME allows");
    memcpy(port, found, length + 1);
    return MPI_SUCCESS;
}
