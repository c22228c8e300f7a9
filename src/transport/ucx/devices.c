#include "transport/ucx/devices.h"

#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "base/network_interfaces.h"
#include "node/nearest_device.h"

/* UCX aborts on a longer list. */
enum { DEVICE_LIMIT = 64 };

/* Each adds to the worker's address, which must stay within FABRIC_ADDRESS_LIMIT to pass through the
 * launcher. */
enum { UNASKED_DEVICE_LIMIT = 16 };

static struct {
    char text[DEVICE_LIMIT * UCX_DEVICE_NAME_LIMIT];
    int count;
} list;

static void list_clear(void)
{
    list.text[0] = '\0';
    list.count = 0;
}

static void list_add(const char *name)
{
    size_t length = strlen(list.text);
    if (list.count++ < DEVICE_LIMIT)
        snprintf(list.text + length, sizeof list.text - length, "%s%s", length ? "," : "", name);
}

/* Newer releases of UCX also take a device without its port, a range in brackets, and a "^" that turns the
 * list into one of exceptions. */
static bool is_configured(const char *name, const char *configured)
{
    const char *rest = configured;
    bool lists_exceptions = *rest == '^';
    rest += lists_exceptions;
    char device[UCX_DEVICE_NAME_LIMIT];
    snprintf(device, sizeof device, "%.*s", (int)strcspn(name, ":"), name);
    size_t length;
    for (const char *next; (next = list_next_word(&rest, &length));) {
        char word[UCX_DEVICE_NAME_LIMIT];
        snprintf(word, sizeof word, "%.*s", (int)length, next);
        if (strcmp(word, "all") == 0 || fnmatch(word, name, 0) == 0 || fnmatch(word, device, 0) == 0)
            return !lists_exceptions;
    }
    return lists_exceptions;
}

/* A list of exceptions leaves the choice among the rest to Dunlin. */
static bool lists_devices(const char *configured)
{
    return *configured != '^' && strcmp(configured, "all") != 0;
}

/* Beside the fabric, a host often has a slower port or an Ethernet port that leads to another network. */
static int compare_networks(const struct rdma_port *one, const struct rdma_port *other)
{
    return one->is_infiniband != other->is_infiniband ? one->is_infiniband - other->is_infiniband
                                                      : one->gigabits - other->gigabits;
}

static void list_nearest_port(const char *configured, int local_rank)
{
    const struct rdma_ports *ports = rdma_usable_ports();
    const struct rdma_port *best[RDMA_PORT_LIMIT];
    const char *folders[RDMA_PORT_LIMIT];
    int count = 0;
    for (const struct rdma_port *port = ports->items; port < ports->items + ports->count; port++) {
        int order = count > 0 ? compare_networks(port, best[0]) : 0;
        if (order < 0 || !is_configured(port->name, configured))
            continue;
        count = order > 0 ? 0 : count;
        best[count] = port;
        folders[count++] = port->folder;
    }
    if (count > 0)
        list_add(best[nearest_device(local_rank, folders, count)]->name);
}

static void list_configured_ports(const char *configured)
{
    const struct rdma_ports *ports = rdma_usable_ports();
    for (int index = 0; index < ports->count; index++)
        if (is_configured(ports->items[index].name, configured))
            list_add(ports->items[index].name);
}

static bool is_running_ip(const struct ifaddrs *interface)
{
    return interface->ifa_addr && (interface->ifa_flags & IFF_RUNNING) &&
           (interface->ifa_addr->sa_family == AF_INET || interface->ifa_addr->sa_family == AF_INET6);
}

/* The kernel lists the addresses of IPv4 first, and the interfaces from the oldest on. So the host's own come
 * before those that it has made for containers. */
static void list_interfaces(const char *configured, int most_devices)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return;
    for (const struct ifaddrs *each = all; each && list.count < most_devices; each = each->ifa_next)
        if (is_running_ip(each) && interfaces_allow_device(each->ifa_name) &&
            is_configured(each->ifa_name, configured) && !is_configured(each->ifa_name, list.text))
            list_add(each->ifa_name);
    freeifaddrs(all);
}

const char *ucx_devices_filter(const struct fabric_user *user, const char **devices)
{
    bool is_listed = lists_devices(*devices);
    if (ucx_is_named() && is_listed && !settings.interfaces)
        return NULL;
    list_clear();
    if (is_listed)
        list_configured_ports(*devices);
    else
        list_nearest_port(*devices, user->local_rank);
    if (ucx_is_named())
        list_interfaces(*devices, is_listed ? DEVICE_LIMIT : UNASKED_DEVICE_LIMIT);
    *devices = list.text;
    if (list.count > 0 || (ucx_is_named() && !settings.interfaces))
        return NULL;
    return ucx_is_named() ? "UCX_NET_DEVICES and DUNLIN_INTERFACES have no device in common"
                          : "UCX_NET_DEVICES allows no RDMA port that is active and within DUNLIN_INTERFACES";
}

const char *rdma_ports_in_use(const struct ucx_module *module)
{
    const struct rdma_ports *ports = rdma_usable_ports();
    list_clear();
    for (int index = 0; index < ports->count; index++)
        if (module->uses_device(ports->items[index].name))
            list_add(ports->items[index].name);
    return list.text;
}
