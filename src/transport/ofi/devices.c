#include "transport/ofi/devices.h"

#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/network_interfaces.h"
#include "node/nearest_device.h"
#include "transport/fabric/rdma_ports.h"

#define RDMA_FOLDER "/sys/class/infiniband"
#define SLINGSHOT_FOLDER "/sys/class/cxi"

enum { FOLDER_LIMIT = 2 * RDMA_NAME_LIMIT };

/* Whether a file matches the pattern and passes the test. A sandbox may hide any of them. */
static bool any_file(const char *pattern, bool (*test)(char *path, const char *text), const char *text)
{
    glob_t found = {0};
    bool has_any = false;
    if (glob(pattern, 0, NULL, &found) == 0)
        for (size_t index = 0; index < found.gl_pathc && !has_any; index++)
            has_any = !test || test(found.gl_pathv[index], text);
    globfree(&found);
    return has_any;
}

static bool links_to(char *path, const char *name)
{
    char target[FOLDER_LIMIT] = "";
    return readlink(path, target, sizeof target - 1) > 0 && strcmp(basename(target), name) == 0;
}

/* A device's name tells nothing, since udev renames them. */
static bool has_rdma_driver(const char *name)
{
    return any_file(RDMA_FOLDER "/*/device/driver", links_to, name);
}

bool host_has_efa(void)
{
    return has_rdma_driver("efa");
}

bool host_has_slingshot(void)
{
    return any_file(SLINGSHOT_FOLDER "/*", NULL, NULL);
}

bool host_has_soft_roce(void)
{
    return any_file(RDMA_FOLDER "/*/parent", NULL, NULL);
}

enum fabric_fit ofi_fit(void)
{
    if (host_has_slingshot())
        return FIT_REQUIRED;
    if (!host_lists_rdma_device())
        return FIT_NONE;
    return host_has_efa() || has_rdma_driver("hfi1") ? FIT_REQUIRED : FIT_POSSIBLE;
}

static bool is_allowed_by_name(char *path, const char *unused)
{
    (void)unused;
    return interfaces_allow_device(basename(path));
}

/* `name` may be a pattern. A Slingshot card is an Ethernet interface too, such as hsn0. */
static bool is_slingshot_allowed(const char *name)
{
    char pattern[FOLDER_LIMIT];
    snprintf(pattern, sizeof pattern, SLINGSHOT_FOLDER "/%s", name);
    if (any_file(pattern, is_allowed_by_name, NULL))
        return true;
    snprintf(pattern, sizeof pattern, SLINGSHOT_FOLDER "/%s/device/net/*", name);
    return any_file(pattern, is_allowed_by_name, NULL);
}

const char *ofi_obstacle(void)
{
    if (is_slingshot_allowed("*"))
        return NULL;
    if (!host_lists_rdma_device() && any_file(SLINGSHOT_FOLDER "/*", NULL, NULL))
        return "DUNLIN_INTERFACES allows no Slingshot card";
    return rdma_obstacle();
}

/* A domain has its device's name, to which EFA adds "-rdm". */
static bool is_domain_of(const char *domain, const char *device)
{
    size_t length = strlen(device);
    return strncmp(domain, device, length) == 0 && (domain[length] == '\0' || domain[length] == '-');
}

/* Finds the folder of its PCI device. False if the card may not be used. */
static bool find_card(const struct rdma_ports *ports, const char *domain, char folder[FOLDER_LIMIT])
{
    for (int index = 0; index < ports->count; index++)
        if (is_domain_of(domain, ports->items[index].device))
            return snprintf(folder, FOLDER_LIMIT, "%s", ports->items[index].folder) > 0;
    snprintf(folder, FOLDER_LIMIT, SLINGSHOT_FOLDER "/%s/device", domain);
    return !settings.interfaces || is_slingshot_allowed(domain);
}

/* Its position among the host's addresses, which have the best first; or their count. */
static int position_of(const struct ip_addresses *own, const struct sockaddr *address)
{
    for (int index = 0; index < own->count && address; index++) {
        union endpoint endpoint;
        const union endpoint *other = (const void *)address;
        endpoint_make(&endpoint, &own->items[index], 0);
        if (endpoint.any.sa_family != address->sa_family)
            continue;
        if (address->sa_family == AF_INET
                ? endpoint.version4.sin_addr.s_addr == other->version4.sin_addr.s_addr
                : IN6_ARE_ADDR_EQUAL(&endpoint.version6.sin6_addr, &other->version6.sin6_addr))
            return index;
    }
    return own->count;
}

/* The domain with the best address, among those of one name or all. */
static int best_addressed(const struct ofi_domain *domains, int count, const struct ip_addresses *own,
                          const char *name)
{
    int best = -1;
    int best_position = INT_MAX;
    for (int index = 0; index < count; index++) {
        int position = position_of(own, domains[index].address);
        if (position < best_position && (!name || strcmp(domains[index].name, name) == 0)) {
            best = index;
            best_position = position;
        }
    }
    return best;
}

/* A card of verbs has a domain for each of its addresses. */
static int choose_card(const struct ofi_domain *domains, int count, const struct ip_addresses *own,
                       int local_rank)
{
    static char paths[OFI_DOMAIN_LIMIT][FOLDER_LIMIT];
    const struct rdma_ports *ports = rdma_usable_ports();
    const char *folders[OFI_DOMAIN_LIMIT];
    int positions[OFI_DOMAIN_LIMIT];
    int cards = 0;
    for (int index = 0; index < count; index++) {
        if (best_addressed(domains, count, own, domains[index].name) != index ||
            !find_card(ports, domains[index].name, paths[cards]))
            continue;
        folders[cards] = paths[cards];
        positions[cards++] = index;
    }
    return cards > 0 ? positions[nearest_device(local_rank, folders, cards)] : -1;
}

int ofi_choose_domain(const struct ofi_domain *domains, int count, int local_rank)
{
    struct ip_addresses own = {0};
    if (interfaces_list(&own) != MPI_SUCCESS)
        own.count = 0;
    if (domains[0].is_card)
        return choose_card(domains, count, &own, local_rank);
    int best = best_addressed(domains, count, &own, NULL);
    if (!settings.interfaces || position_of(&own, domains[best].address) < own.count)
        return best;
    return domains[best].address ? -1 : choose_card(domains, count, &own, local_rank);
}
