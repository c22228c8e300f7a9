#include "mpit/network_variables.h"

#include <stdio.h>
#include <string.h>

#include "base/library_lock.h"
#include "base/network_interfaces.h"
#include "net/connection.h"
#include "transport/fabric/fabric.h"
#include "transport/tcp/tcp.h"

static char text[SETTING_TEXT_LIMIT];

static const char *fabric_tried(void)
{
    return fabric_was_tried() ? "yes" : "no";
}

static int try_fabric(const char *wanted)
{
    if (strcmp(wanted, "yes") != 0)
        return MPI_T_ERR_INVALID;
    return library.is_running && fabric_start() == MPI_SUCCESS ? MPI_SUCCESS : MPI_T_ERR_CVAR_SET_NOT_NOW;
}

static const char *fabric_library(void)
{
    return fabric_choice.library ? fabric_choice.library->name : "";
}

static const char *fabric_devices(void)
{
    return fabric_choice.library && fabric_port.devices ? fabric_port.devices : "";
}

static const char *fabric_candidates(void)
{
    text[0] = '\0';
    for (int index = 0; index < FABRIC_LIBRARY_LIMIT && fabric_libraries[index]; index++) {
        size_t length = strlen(text);
        if (fabric_libraries[index]->fit() != FIT_NONE)
            snprintf(text + length, sizeof text - length, "%s%s", length ? "," : "",
                     fabric_libraries[index]->name);
    }
    return text;
}

static const char *obstacle_of(uint8_t transport)
{
    int index = 0;
    if (!fabric_libraries[index])
        return "MPI has not been initialized";
    while (fabric_libraries[index]->transport != transport)
        index++;
    const struct fabric_library *asked = fabric_libraries[index];
    if (asked == fabric_choice.library || fabric_choice.failures[index][0])
        return fabric_choice.failures[index];
    if (!settings_allow_transport(asked->name))
        snprintf(text, sizeof text, "DUNLIN_TRANSPORTS leaves out %s", asked->name);
    else if (!settings.transports && asked->fit() == FIT_NONE)
        return "there is no RDMA device for it here";
    else if (settings.encrypt == ENCRYPT_ON)
        return "DUNLIN_ENCRYPT is on, and no fabric is encrypted";
    else if (fabric_choice.library)
        snprintf(text, sizeof text, "%s suits this host better", fabric_choice.library->title);
    else
        return "no other host has been needed";
    return text;
}

static const char *ucx_obstacle(void)
{
    return obstacle_of(TRANSPORT_UCX);
}

static const char *libfabric_obstacle(void)
{
    return obstacle_of(TRANSPORT_OFI);
}

static const struct transport *transport_to(struct process process)
{
    const struct peer *peer = process.job->peers[process.rank];
    return peer ? peer->transport : NULL;
}

/* NULL unless packets take it. */
static const struct stream *socket_to(struct process process)
{
    const struct connection *connection =
        transport_to(process) == &tcp_transport ? connection_find(process) : NULL;
    return connection && connection->state == CONNECTION_OPEN && connection->has_stream
               ? &connection->frames.stream
               : NULL;
}

static const char *peer_transport(struct process process)
{
    const struct transport *transport = transport_to(process);
    return transport && (transport != &tcp_transport || socket_to(process)) ? transport->name : "";
}

static const char *peer_device(struct process process)
{
    const struct stream *stream = socket_to(process);
    if (stream)
        return socket_interface(stream->watch.descriptor);
    return transport_to(process) == &fabric_transport ? fabric_devices() : "";
}

static const char *peer_encryption(struct process process)
{
    const struct stream *stream = socket_to(process);
    return stream && stream->tls ? "tls" : "";
}

const struct network_variable network_variables[] = {
    {{"fabric_tried", "Whether a fabric has been looked for: yes or no. Writing yes has that done now."},
     .read = fabric_tried,
     .write = try_fabric},
    {{"fabric_candidates", "Which of ucx and ofi have a device on this host."}, .read = fabric_candidates},
    {{"fabric_library", "Which of them has started, if any."}, .read = fabric_library},
    {{"fabric_devices", "The devices that it uses for this process."}, .read = fabric_devices},
    {{"ucx_obstacle", "Why UCX is not used; empty if it is."}, .read = ucx_obstacle},
    {{"ofi_obstacle", "Why libfabric is not used; empty if it is."}, .read = libfabric_obstacle},
    {{"peer_transport", "What carries messages to the group's first process; empty until some have gone."},
     .read_for = peer_transport},
    {{"peer_device", "The network interface or card that they leave by."}, .read_for = peer_device},
    {{"peer_encryption", "tls if they are encrypted, or else empty."}, .read_for = peer_encryption},
};
