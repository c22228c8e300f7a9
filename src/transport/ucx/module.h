/* What UCX's provider has beyond transport/fabric/provider.h. */
#pragma once

#include "transport/fabric/provider.h"

enum { UCX_DEVICE_NAME_LIMIT = 80 };

/* Gets the value of UCX_NET_DEVICES, from the environment or UCX's files, and may replace it with a list of
 * its own. Returns NULL, or a sentence that says why UCX is not to start. */
typedef const char *ucx_device_filter(const struct fabric_user *user, const char **devices);

struct ucx_host {
    ucx_device_filter *filter_devices;
    bool has_rdma_port; /* that is active and allowed */
    bool has_gpu;

    /* Where UCX's tcp may listen. With a count of zero, anywhere. */
    int first_tcp_port;
    int tcp_ports;
};

struct ucx_module {
    /* NULL, or a sentence that says why UCX cannot be used. */
    const char *(*open)(const struct ucx_host *host, const struct fabric_user *user,
                        struct fabric_port *port);

    /* Whether UCX has a transport on the network device. */
    bool (*uses_device)(const char *name);
};
