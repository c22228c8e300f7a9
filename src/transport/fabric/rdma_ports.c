#include "transport/fabric/rdma_ports.h"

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

/* How far a port gets, in the order of the checks. */
enum port_status { PORT_ABSENT, PORT_DOWN, PORT_FORBIDDEN, PORT_USABLE };

static struct rdma_ports usable;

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

/* A RoCE port has an address on each interface above it, VLANs included, and the library picks among those
 * itself. So all of them must be allowed. */
static bool are_roce_interfaces_allowed(const struct rdma_port *port)
{
    char pattern[2 * RDMA_NAME_LIMIT];
    snprintf(pattern, sizeof pattern, RDMA_FOLDER "/%s/ports/%d/gid_attrs/ndevs/*", port->device,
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
static bool is_ipoib_interface_allowed(const struct rdma_port *port)
{
    char pattern[2 * RDMA_NAME_LIMIT];
    snprintf(pattern, sizeof pattern, RDMA_FOLDER "/%s/device/net/*", port->device);
    glob_t folders = find_files(pattern);
    bool is_allowed = false;
    for (size_t index = 0; index < folders.gl_pathc && !is_allowed; index++) {
        char number[16];
        kernel_file_read(number, sizeof number, "%s/dev_port", folders.gl_pathv[index]);
        is_allowed = strtol(number, NULL, 10) + 1 == port->number &&
                     interfaces_allow_device(basename(folders.gl_pathv[index]));
    }
    globfree(&folders);
    return is_allowed;
}

static bool port_says(const struct rdma_port *port, const char *file, const char *start)
{
    char text[32];
    kernel_file_read(text, sizeof text, RDMA_FOLDER "/%s/ports/%d/%s", port->device, port->number, file);
    return strncmp(text, start, strlen(start)) == 0;
}

static enum port_status status_of(const struct rdma_port *port)
{
    if (!port_says(port, "state", "4: ACTIVE"))
        return PORT_DOWN;
    if (interfaces_allow_device(port->device) || interfaces_allow_device(port->name))
        return PORT_USABLE;
    bool is_allowed = port_says(port, "link_layer", "Ethernet") ? are_roce_interfaces_allowed(port)
                                                                : is_ipoib_interface_allowed(port);
    return is_allowed ? PORT_USABLE : PORT_FORBIDDEN;
}

static struct rdma_port port_in(const char *folder)
{
    const char *rest = folder + strlen(RDMA_FOLDER "/");
    struct rdma_port port = {.number = (int)strtol(strrchr(rest, '/') + 1, NULL, 10)};
    snprintf(port.device, sizeof port.device, "%.*s", (int)strcspn(rest, "/"), rest);
    snprintf(port.name, sizeof port.name, "%s:%d", port.device, port.number);
    snprintf(port.folder, sizeof port.folder, RDMA_FOLDER "/%s/device", port.device);
    char text[32];
    kernel_file_read(text, sizeof text, "%s/rate", folder);
    port.gigabits = (int)strtol(text, NULL, 10);
    port.is_infiniband = port_says(&port, "link_layer", "InfiniBand");
    port.is_software = kernel_file_read(text, sizeof text, RDMA_FOLDER "/%s/parent", port.device) > 0;
    return port;
}

/* glob() sorts by the program's locale, which may differ among ranks. */
static int compare_ports(const void *left, const void *right)
{
    return strverscmp(((const struct rdma_port *)left)->name, ((const struct rdma_port *)right)->name);
}

/* Returns how far the best of all ports got. */
static enum port_status list_usable_ports(void)
{
    enum port_status best = PORT_ABSENT;
    glob_t folders = find_files(RDMA_FOLDER "/*/ports/*");
    usable.count = 0;
    for (size_t index = 0; index < folders.gl_pathc && usable.count < RDMA_PORT_LIMIT; index++) {
        struct rdma_port port = port_in(folders.gl_pathv[index]);
        enum port_status status = status_of(&port);
        best = maximum(best, status);
        if (status == PORT_USABLE)
            usable.items[usable.count++] = port;
    }
    globfree(&folders);
    qsort(usable.items, usable.count, sizeof *usable.items, compare_ports);
    return best;
}

const struct rdma_ports *rdma_usable_ports(void)
{
    list_usable_ports();
    return &usable;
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
    enum port_status best = list_usable_ports();
    if (best == PORT_FORBIDDEN)
        return "DUNLIN_INTERFACES allows no RDMA device";
    return best == PORT_USABLE ? NULL : "no port of an RDMA device is active";
}
