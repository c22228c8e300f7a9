/* Which network devices UCX gets. Left to itself it would take all, and run its own tcp on any of them. */
#pragma once

#include "base/settings.h"
#include "transport/fabric/rdma_ports.h"
#include "transport/ucx/module.h"

static inline bool ucx_is_named(void)
{
    return settings_named_transports() & TRANSPORT_UCX;
}

/* Leaves the devices that DUNLIN_INTERFACES allows, and of those only RDMA ports unless UCX is named. Unless
 * the user lists the devices, it leaves one RDMA port: the nearest of the fastest. */
ucx_device_filter ucx_devices_filter;

/* The RDMA ports that a UCX which has started can use, with commas between. Empty if there are none. */
const char *rdma_ports_in_use(const struct ucx_module *module);
