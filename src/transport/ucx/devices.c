#include "transport/ucx/devices.h"

#include <fnmatch.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "base/network_interfaces.h"

/* UCX aborts on a longer list. */
enum { DEVICE_LIMIT = 64 };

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

typedef bool device_test(const char *name, const void *context);

/* Lists the usable ports that pass the test. */
static void list_ports(device_test *test, const void *context)
{
    const struct rdma_ports *ports = rdma_usable_ports();
    list_clear();
    for (int index = 0; index < ports->count; index++)
        if (test(ports->items[index].name, context))
            list_add(ports->items[index].name);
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
