#include "base/network_interfaces.h"

#include <errno.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/settings.h"
#include "os/link_speed.h"

enum { ADDRESS_BITS = 128, MAPPED_PREFIX_BYTES = 12, WORD_LIMIT = 64 };

/* The order in which this host advertises its addresses. */
enum preference {
    PREFERENCE_LOGIN,
    PREFERENCE_IPV4,
    PREFERENCE_IPV6,
    PREFERENCE_NO_CARRIER,
    PREFERENCE_LOOPBACK,
    PREFERENCES
};

struct subnet {
    struct in6_addr address;
    int bits;
};

#define IPV4_SUBNET(first, second, bits)                                                                     \
    {                                                                                                        \
        {.s6_addr = {[10] = 0xff, 0xff, (first), (second)}}, 8 * MAPPED_PREFIX_BYTES + (bits)                \
    }

struct interface {
    struct subnet subnet;
    enum preference preference;
    bool is_allowed; /* for TCP */
    bool is_allowed_for_fabrics;
    uint8_t speed;
    char name[IF_NAMESIZE];
};

static struct interface *interfaces;
static int interface_count;
static const struct interface *last_working; /* used by the latest connection to another host */

static struct in6_addr map_into_ipv6(struct in_addr address)
{
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(mapped.s6_addr + MAPPED_PREFIX_BYTES, &address, sizeof address);
    return mapped;
}

static struct in6_addr address_of(const struct sockaddr *any)
{
    if (any->sa_family == AF_INET)
        return map_into_ipv6(((const struct sockaddr_in *)any)->sin_addr);
    return ((const struct sockaddr_in6 *)any)->sin6_addr;
}

static bool subnet_holds(const struct subnet *subnet, const struct in6_addr *address)
{
    for (int bit = 0; bit < subnet->bits; bit++)
        if ((subnet->address.s6_addr[bit / 8] ^ address->s6_addr[bit / 8]) & 0x80 >> bit % 8)
            return false;
    return true;
}

/* Reads an address, with or without "/BITS", and cuts the word at the slash. */
static bool subnet_parse(char *word, struct subnet *subnet)
{
    struct in_addr version4;
    char *address = strsep(&word, "/");
    bool is_version4 = inet_pton(AF_INET, address, &version4) == 1;
    if (is_version4)
        subnet->address = map_into_ipv6(version4);
    else if (inet_pton(AF_INET6, address, &subnet->address) != 1)
        return false;
    subnet->bits = ADDRESS_BITS;
    if (!word)
        return true;
    char *end;
    unsigned long bits = strtoul(word, &end, 10);
    int bits_of_mapping = is_version4 ? 8 * MAPPED_PREFIX_BYTES : 0;
    if (end == word || *end || bits > (unsigned long)(ADDRESS_BITS - bits_of_mapping))
        return false;
    subnet->bits = bits_of_mapping + (int)bits;
    return true;
}

/* With no address, only the name can match. */
static bool list_holds(const char *list, const char *name, const struct in6_addr *address)
{
    for (const char *next = list; *next; next += strspn(next, ", ")) {
        char word[WORD_LIMIT];
        struct subnet subnet;
        int length = (int)strcspn(next, ", ");
        snprintf(word, sizeof word, "%.*s", length, next);
        if (fnmatch(word, name, 0) == 0 ||
            (address && subnet_parse(word, &subnet) && subnet_holds(&subnet, address)))
            return true;
        next += length;
    }
    return false;
}

static bool setting_allows(const char *name, const struct in6_addr *address)
{
    return !settings.interfaces || list_holds(settings.interfaces, name, address);
}

static bool tcp_setting_allows(const char *name, const struct in6_addr *address)
{
    const char *list = settings.tcp_interfaces;
    return !list || (list[0] == '^' ? !list_holds(list + 1, name, address) : list_holds(list, name, address));
}

/* The address at which ssh reached this host is known to work, at least for the launcher. */
static bool is_login_address(const struct in6_addr *address)
{
    char word[WORD_LIMIT];
    struct subnet subnet;
    const char *connection = getenv("SSH_CONNECTION");
    return connection && sscanf(connection, "%*s %*s %63s", word) == 1 && subnet_parse(word, &subnet) &&
           subnet_holds(&subnet, address);
}

static enum preference preference_of(unsigned flags, const struct in6_addr *address)
{
    if (flags & IFF_LOOPBACK)
        return PREFERENCE_LOOPBACK;
    if (!(flags & IFF_RUNNING))
        return PREFERENCE_NO_CARRIER;
    if (is_login_address(address))
        return PREFERENCE_LOGIN;
    return IN6_IS_ADDR_V4MAPPED(address) ? PREFERENCE_IPV4 : PREFERENCE_IPV6;
}

static void add_interface(const struct ifaddrs *entry)
{
    int family = entry->ifa_addr && entry->ifa_netmask ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if (!(entry->ifa_flags & IFF_UP) || (family != AF_INET && family != AF_INET6))
        return;
    struct subnet subnet = {address_of(entry->ifa_addr), family == AF_INET ? 8 * MAPPED_PREFIX_BYTES : 0};
    /* Link-local addresses are useless to a peer, which would need to know its own interface for them. */
    if (IN6_IS_ADDR_LINKLOCAL(&subnet.address))
        return;
    struct in6_addr mask = address_of(entry->ifa_netmask);
    for (int byte = subnet.bits / 8; byte < ADDRESS_BITS / 8; byte++)
        subnet.bits += __builtin_popcount(mask.s6_addr[byte]);
    struct interface *interface = &interfaces[interface_count++];
    *interface =
        (struct interface){.subnet = subnet,
                           .preference = preference_of(entry->ifa_flags, &subnet.address),
                           .is_allowed_for_fabrics = setting_allows(entry->ifa_name, &subnet.address)};
    interface->is_allowed =
        interface->is_allowed_for_fabrics && tcp_setting_allows(entry->ifa_name, &subnet.address);
    /* What follows a colon only labels an address. */
    snprintf(interface->name, sizeof interface->name, "%.*s", (int)strcspn(entry->ifa_name, ":"),
             entry->ifa_name);
}

static int read_interfaces(void)
{
    /* A sandbox that hides the interfaces is a host without any. */
    struct ifaddrs *entries = NULL;
    size_t capacity = 1;
    if (getifaddrs(&entries) != 0 && (errno == ENOMEM || errno == EMFILE))
        return fail(MPI_ERR_OTHER, "cannot list the network interfaces: %s", strerror(errno));
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        capacity++;
    free(interfaces);
    last_working = NULL;
    interfaces = calloc(capacity, sizeof *interfaces);
    interface_count = 0;
    for (const struct ifaddrs *entry = entries; entry && interfaces; entry = entry->ifa_next)
        add_interface(entry);
    if (entries)
        freeifaddrs(entries);
    return interfaces ? MPI_SUCCESS : fail_no_memory("the list of network interfaces");
}

int interfaces_load(struct ip_addresses *own)
{
    int error = read_interfaces();
    return error ? error : interfaces_list(own);
}

int interfaces_list(struct ip_addresses *own)
{
    int error = interfaces ? MPI_SUCCESS : read_interfaces();
    if (error)
        return error;
    for (enum preference preference = 0; preference < PREFERENCES; preference++)
        for (int index = 0; index < interface_count && own->count < ADDRESS_LIMIT; index++)
            if (interfaces[index].preference == preference && interfaces[index].is_allowed)
                own->items[own->count++] = interfaces[index].subnet.address;
    if (settings.tcp_interfaces && own->count == 0)
        return fail(
            MPI_ERR_ARG,
            "DUNLIN_TCP_INTERFACES, which -iface and btl_tcp_if_include set, is \"%s\", and allows no "
            "interface that is up%s",
            settings.tcp_interfaces, settings.interfaces ? " and within DUNLIN_INTERFACES" : "");
    if (settings.interfaces && own->count == 0)
        return fail(MPI_ERR_ARG,
                    "DUNLIN_INTERFACES is \"%s\", but no interface that is up has such a name or lies in "
                    "such a subnet",
                    settings.interfaces);
    return MPI_SUCCESS;
}

static const struct interface *interface_with(const struct in6_addr *address)
{
    for (int index = 0; index < interface_count; index++)
        if (IN6_ARE_ADDR_EQUAL(&interfaces[index].subnet.address, address))
            return &interfaces[index];
    return NULL;
}

static const struct interface *interface_toward(const struct in6_addr *address)
{
    for (int index = 0; index < interface_count; index++)
        if (subnet_holds(&interfaces[index].subnet, address))
            return &interfaces[index];
    return NULL;
}

static uint8_t scale_speed(int64_t megabits)
{
    int doublings = 0;
    for (; megabits >= 8; megabits /= 2)
        doublings++;
    return (uint8_t)minimum(4 * doublings + megabits, SPEED_LIMIT - 1);
}

static bool may_lead_elsewhere(const struct interface *interface)
{
    return interface->is_allowed && interface->preference < PREFERENCE_NO_CARRIER;
}

static const struct interface *first_named_like(const struct interface *interface)
{
    const struct interface *first = interfaces;
    while (!may_lead_elsewhere(first) || strcmp(first->name, interface->name) != 0)
        first++;
    return first;
}

void interfaces_find_speeds(struct ip_addresses *own)
{
    int distinct = 0;
    for (const struct interface *each = interfaces; each < interfaces + interface_count; each++)
        distinct += may_lead_elsewhere(each) && first_named_like(each) == each;
    for (struct interface *each = interfaces; each < interfaces + interface_count && distinct > 1; each++) {
        const struct interface *first = may_lead_elsewhere(each) ? first_named_like(each) : NULL;
        if (first)
            each->speed = first == each ? scale_speed(link_speed_of(each->name)) : first->speed;
    }
    for (int index = 0; index < own->count; index++)
        own->speeds[index] = interface_with(&own->items[index])->speed;
}

/* Connecting a datagram socket sends nothing, but looks up the route. */
static const struct interface *interface_by_route(const struct in6_addr *address)
{
    union endpoint remote;
    socklen_t length = endpoint_make(&remote, address, UINT16_MAX);
    int descriptor = socket(remote.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return NULL;
    bool has_route = connect(descriptor, &remote.any, length) == 0;
    struct in6_addr source = socket_own_address(descriptor);
    close(descriptor);
    return has_route ? interface_with(&source) : NULL;
}

int address_speed(const struct in6_addr *address)
{
    const struct interface *interface = interface_toward(address);
    if (!interface)
        interface = interface_by_route(address);
    return interface ? interface->speed : 0;
}

struct in6_addr socket_own_address(int socket)
{
    union endpoint own;
    return getsockname(socket, &own.any, &(socklen_t){sizeof own}) == 0 ? address_of(&own.any) : in6addr_any;
}

struct in6_addr socket_peer_address(int socket)
{
    union endpoint peer;
    return getpeername(socket, &peer.any, &(socklen_t){sizeof peer}) == 0 ? address_of(&peer.any)
                                                                          : in6addr_any;
}

const char *socket_interface(int socket)
{
    struct in6_addr address = socket_own_address(socket);
    const struct interface *interface = interface_with(&address);
    return interface ? interface->name : "";
}

bool interfaces_allow(int socket)
{
    if (!settings.interfaces && !settings.tcp_interfaces)
        return true;
    struct in6_addr address = socket_own_address(socket);
    const struct interface *interface = interface_with(&address);
    return interface && interface->is_allowed;
}

bool interfaces_allow_device(const char *name)
{
    if (setting_allows(name, NULL))
        return true;
    if (!interfaces && read_interfaces() != MPI_SUCCESS)
        return false;
    for (int index = 0; index < interface_count; index++)
        if (interfaces[index].is_allowed_for_fabrics && strcmp(interfaces[index].name, name) == 0)
            return true;
    return false;
}

bool address_is_own(const struct in6_addr *address)
{
    bool is_ipv4_loopback =
        IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[MAPPED_PREFIX_BYTES] == IN_LOOPBACKNET;
    return is_ipv4_loopback || IN6_IS_ADDR_LOOPBACK(address) || interface_with(address);
}

bool address_is_private(const struct in6_addr *address)
{
    static const struct subnet private[] = {
        IPV4_SUBNET(10, 0, 8),           IPV4_SUBNET(172, 16, 12),
        IPV4_SUBNET(192, 168, 16),       IPV4_SUBNET(169, 254, 16),
        IPV4_SUBNET(127, 0, 8),          {{.s6_addr = {0xfc}}, 7},
        {{.s6_addr = {0xfe, 0x80}}, 10}, {IN6ADDR_LOOPBACK_INIT, ADDRESS_BITS},
    };
    for (size_t index = 0; index < LENGTH_OF(private); index++)
        if (subnet_holds(&private[index], address))
            return true;
    return false;
}

bool address_is_attached(const struct in6_addr *address)
{
    return interface_toward(address);
}

bool connection_stays_on_host(int socket)
{
    struct in6_addr address = socket_peer_address(socket);
    return address_is_own(&address);
}

int address_priority(const struct in6_addr *address)
{
    const struct interface *interface = interface_toward(address);
    if (!interface)
        return PRIORITY_NONE;
    return interface == last_working ? PRIORITY_PROVEN : PRIORITY_NEIGHBOUR;
}

void address_worked(const struct in6_addr *address)
{
    if (!address_is_own(address))
        last_working = interface_toward(address);
}

socklen_t endpoint_make(union endpoint *endpoint, const struct in6_addr *address, uint16_t port)
{
    if (!IN6_IS_ADDR_V4MAPPED(address)) {
        endpoint->version6 =
            (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = *address};
        return sizeof endpoint->version6;
    }
    endpoint->version4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    memcpy(&endpoint->version4.sin_addr, address->s6_addr + MAPPED_PREFIX_BYTES, sizeof(struct in_addr));
    return sizeof endpoint->version4;
}

void address_print(const struct in6_addr *address, char text[INET6_ADDRSTRLEN])
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        inet_ntop(AF_INET, address->s6_addr + MAPPED_PREFIX_BYTES, text, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, address, text, INET6_ADDRSTRLEN);
}
