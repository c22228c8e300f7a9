#include "transport/ucx/devices.h"

#include <fnmatch.h>
#include <glob.h>
#include <libgen.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/network_interfaces.h"
#include "os/kernel_file.h"

#define RDMA_FOLDER "/sys/class/infiniband"

/* UCX aborts on a longer list. */
enum { DEVICE_LIMIT = 64 };

/* How far a port gets, in the order of the checks. */
enum port_status { PORT_ABSENT, PORT_DOWN, PORT_FORBIDDEN, PORT_USABLE };

struct port {
    const char *device;
    const char *number;
    char name[UCX_DEVICE_NAME_LIMIT]; /* UCX's, as in mlx5_0:1 */
};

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

/* The caller frees it. A sandbox may hide any of these files, so a failure finds nothing. */
static glob_t find_files(const char *pattern)
{
    glob_t found = {0};
    if (glob(pattern, 0, NULL, &found) != 0) {
        globfree(&found);
        found = (glob_t){0};
    }
    return found;
}

/* A RoCE port has an address on each interface above it, VLANs included, and UCX picks among those itself. So
 * all of them must be allowed. */
static bool are_roce_interfaces_allowed(const struct port *port)
{
    char pattern[2 * UCX_DEVICE_NAME_LIMIT];
    snprintf(pattern, sizeof pattern, RDMA_FOLDER "/%s/ports/%s/gid_attrs/ndevs/*", port->device,
             port->number);
    glob_t files = find_files(pattern);
    int allowed = 0;
    int forbidden = 0;
    for (size_t index = 0; index < files.gl_pathc; index++) {
        char interface[IF_NAMESIZE + 1];
        if (kernel_file_read(interface, sizeof interface, "%s", files.gl_pathv[index]) == 0)
            continue;
        interface[strcspn(interface, "\n")] = '\0';
        ++*(interfaces_allow_device(interface) ? &allowed : &forbidden);
    }
    globfree(&files);
    return allowed > 0 && forbidden == 0;
}

/* IP over InfiniBand counts a device's ports from 0. */
static bool is_ipoib_interface_allowed(const struct port *port)
{
    char pattern[2 * UCX_DEVICE_NAME_LIMIT];
    snprintf(pattern, sizeof pattern, RDMA_FOLDER "/%s/device/net/*", port->device);
    glob_t folders = find_files(pattern);
    bool is_allowed = false;
    for (size_t index = 0; index < folders.gl_pathc && !is_allowed; index++) {
        char number[16];
        kernel_file_read(number, sizeof number, "%s/dev_port", folders.gl_pathv[index]);
        is_allowed = strtol(number, NULL, 10) + 1 == strtol(port->number, NULL, 10) &&
                     interfaces_allow_device(basename(folders.gl_pathv[index]));
    }
    globfree(&folders);
    return is_allowed;
}

static bool port_says(const struct port *port, const char *file, const char *start)
{
    char text[32];
    kernel_file_read(text, sizeof text, RDMA_FOLDER "/%s/ports/%s/%s", port->device, port->number, file);
    return strncmp(text, start, strlen(start)) == 0;
}

static enum port_status status_of(const struct port *port)
{
    if (!port_says(port, "state", "4: ACTIVE"))
        return PORT_DOWN;
    if (interfaces_allow_device(port->device) || interfaces_allow_device(port->name))
        return PORT_USABLE;
    bool is_allowed = port_says(port, "link_layer", "Ethernet") ? are_roce_interfaces_allowed(port)
                                                                : is_ipoib_interface_allowed(port);
    return is_allowed ? PORT_USABLE : PORT_FORBIDDEN;
}

typedef bool device_test(const char *name, const void *context);

/* Lists the usable ports that pass the test, if there is one. Returns how far the best of all ports got. */
static enum port_status list_ports(device_test *test, const void *context)
{
    enum port_status best = PORT_ABSENT;
    glob_t folders = find_files(RDMA_FOLDER "/*/ports/*");
    list_clear();
    for (size_t index = 0; index < folders.gl_pathc; index++) {
        char *rest = folders.gl_pathv[index] + strlen(RDMA_FOLDER "/");
        struct port port = {.number = strrchr(rest, '/') + 1};
        port.device = strsep(&rest, "/");
        snprintf(port.name, sizeof port.name, "%s:%s", port.device, port.number);
        enum port_status status = status_of(&port);
        best = maximum(best, status);
        if (status == PORT_USABLE && (!test || test(port.name, context)))
            list_add(port.name);
    }
    globfree(&folders);
    return best;
}

bool host_lists_rdma_device(void)
{
    glob_t devices = find_files(RDMA_FOLDER "/*");
    bool has_any = devices.gl_pathc > 0;
    globfree(&devices);
    return has_any;
}

const char *rdma_obstacle(void)
{
    if (!host_lists_rdma_device())
        return "there is no RDMA device here";
    if (access("/dev/infiniband", X_OK) != 0)
        return "an RDMA device is listed, but /dev/infiniband is missing, as in a container that was not "
               "given it";
    enum port_status best = list_ports(NULL, NULL);
    if (best == PORT_FORBIDDEN)
        return "DUNLIN_INTERFACES allows no RDMA device";
    return best == PORT_USABLE ? NULL : "no port of an RDMA device is active";
}

/* Newer releases of UCX also take a device without its port, a range in brackets, and a "^" that turns the
 * list into one of exceptions. */
static bool is_configured(const char *name, const void *context)
{
    const char *rest = context;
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

static void list_interfaces(const char *configured)
{
    struct if_nameindex *all = if_nameindex();
    if (!all)
        return;
    for (const struct if_nameindex *each = all; each->if_name; each++)
        if (interfaces_allow_device(each->if_name) && is_configured(each->if_name, configured))
            list_add(each->if_name);
    if_freenameindex(all);
}

const char *ucx_devices_filter(const char **devices)
{
    if (ucx_is_named() && !settings.interfaces)
        return NULL;
    list_ports(is_configured, *devices);
    if (ucx_is_named())
        list_interfaces(*devices);
    *devices = list.text;
    if (list.count > 0)
        return NULL;
    return ucx_is_named() ? "UCX_NET_DEVICES and DUNLIN_INTERFACES have no device in common"
                          : "UCX_NET_DEVICES allows no RDMA port that is active and within DUNLIN_INTERFACES";
}

static bool is_used(const char *name, const void *context)
{
    const struct ucx_module *module = context;
    return module->uses_device(name);
}

const char *rdma_ports_in_use(const struct ucx_module *module)
{
    list_ports(is_used, module);
    return list.text;
}
