/* The providers that it can pose as, after fi_efa(7), fi_cxi(7) and fi_mr(3), and how a program finds them.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "checker.h"

#define BASIC_CAPS                                                                                           \
    (FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define EFA_MR_MODE (FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR)
#define EFA .provider = "efa", .cards = "efa_0-rdm", .key_size = 4, .access_size = 1 << 30
#define EFA_RDM                                                                                              \
    EFA, .fabric = "efa", .caps = BASIC_CAPS | FI_ATOMIC | FI_HMEM, .mr_mode = EFA_MR_MODE,                  \
         .optional_mr_mode = FI_MR_LOCAL, .order = FI_ORDER_SAS, .manages_resources = true,                  \
         .has_delivery_complete = true, .message_size = 1 << 30, .inject_size = 4096, .queue_size = 256

static const struct profile profiles[] = {
    {"efa", EFA_RDM},
    {"efa-old", EFA_RDM, .emulates_writes = true},
    {"efa-direct", EFA, .fabric = "efa-direct", .caps = BASIC_CAPS | FI_HMEM, .mode = FI_CONTEXT2,
     .mr_mode = EFA_MR_MODE | FI_MR_LOCAL, .needs_to_know_initiators = true, .message_size = 8928,
     .inject_size = 32, .queue_size = 64},
    {"cxi", "cxi", "cxi", "cxi0", .caps = BASIC_CAPS | FI_ATOMIC | FI_HMEM,
     .mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED, .optional_mr_mode = FI_MR_PROV_KEY,
     .order = FI_ORDER_SAS | FI_ORDER_WAW, .is_always_ordered = true, .manages_resources = true,
     .has_delivery_complete = true, .descriptor = DESCRIPTOR_LOSSY, .message_size = UINT32_MAX,
     .access_size = UINT32_MAX, .inject_size = 192, .key_size = 4, .queue_size = 256},

    /* No real one: it demands all else that the manual allows, and has little of everything. */
    {"strict", "strict", "strict", "strict0", .caps = BASIC_CAPS, .mode = FI_CONTEXT | FI_MSG_PREFIX,
     .mr_mode = FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_RAW, .has_delivery_complete = true,
     .descriptor = DESCRIPTOR_NONE, .message_size = 20000, .access_size = 20000, .prefix_size = 40,
     .key_size = 2, .queue_size = 8},
};

struct checker checker = {.lock = PTHREAD_MUTEX_INITIALIZER};

void breach(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char text[256];
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "libfabric's checking layer: %s\n", text);
    abort();
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes + 1);
    REQUIRE(memory, "out of memory");
    return memory;
}

int random_below(int limit)
{
    static unsigned state;
    if (!state)
        state = getenv("TEST_SEED") ? (unsigned)strtoul(getenv("TEST_SEED"), NULL, 10) : 1;
    return rand_r(&state) % limit;
}

/* Whoever calls this layer has loaded the library, though not for others to see. */
void *real_function(const char *name, const char *version)
{
    void *library = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *function = !library ? NULL : version ? dlvsym(library, name, version) : dlsym(library, name);
    REQUIRE(function, "libfabric has no %s", name);
    return function;
}

static const struct profile *chosen_profile(void)
{
    const char *name = getenv("CHECKER_PROFILE");
    for (size_t index = 0; name && index < LENGTH_OF(profiles); index++)
        if (strcmp(profiles[index].name, name) == 0)
            return &profiles[index];
    breach("CHECKER_PROFILE names no profile");
}

static bool suits(const struct profile *profile, const struct fi_info *hints)
{
    const char *provider = hints->fabric_attr->prov_name;
    int mr_mode = profile->mr_mode | (hints->caps & FI_HMEM ? FI_MR_HMEM : 0);
    return (!provider || strcmp(provider, profile->provider) == 0) && hints->ep_attr->type == FI_EP_RDM &&
           !(hints->caps & ~profile->caps) && !(profile->mode & ~hints->mode) &&
           !(mr_mode & ~hints->domain_attr->mr_mode) && !(hints->tx_attr->msg_order & ~profile->order) &&
           (profile->has_delivery_complete || !(hints->tx_attr->op_flags & FI_DELIVERY_COMPLETE)) &&
           (profile->manages_resources || hints->domain_attr->resource_mgmt != FI_RM_ENABLED);
}

static struct fi_info *describe(const struct profile *profile, const struct fi_info *hints, const char *card,
                                size_t card_length)
{
    __typeof__(&fi_dupinfo) duplicate = real_function("fi_dupinfo", "FABRIC_1.3");
    struct fi_info *info = duplicate(NULL);
    REQUIRE(info, "out of memory");
    info->caps = hints->caps;
    info->mode = profile->mode;
    info->fabric_attr->prov_name = strdup(profile->provider);
    info->fabric_attr->name = strdup(profile->fabric);
    info->domain_attr->name = strndup(card, card_length);
    info->domain_attr->mr_mode = profile->mr_mode | (hints->caps & FI_HMEM ? FI_MR_HMEM : 0) |
                                 (profile->optional_mr_mode & hints->domain_attr->mr_mode);
    info->domain_attr->mr_key_size = profile->key_size;
    info->domain_attr->av_type = FI_AV_TABLE;
    info->ep_attr->type = FI_EP_RDM;
    info->ep_attr->max_msg_size = maximum(profile->message_size, profile->access_size);
    info->ep_attr->msg_prefix_size = profile->prefix_size;
    info->tx_attr->inject_size = profile->inject_size;
    info->tx_attr->msg_order = hints->tx_attr->msg_order;
    info->tx_attr->size = info->rx_attr->size = profile->queue_size;
    return info;
}

/* As the libraries behind real providers do. */
static void meddle(void)
{
    setenv("CHECKER_WAS_HERE", "1", true);
    setenv("CHECKER_MEDDLES", "no more", true);
    signal(SIGSEGV, _exit);
}

/* Once there is an endpoint, the calls of these two are those of libfabric itself, for the wire. */
EXPORT int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                      const struct fi_info *hints, struct fi_info **list)
{
    if (checker.endpoint)
        return ((__typeof__(&fi_getinfo))real_function("fi_getinfo", NULL))(version, node, service, flags,
                                                                            hints, list);
    REQUIRE(hints && !node && !service && !flags && version >= FI_VERSION(1, 5),
            "a query that is not modelled");
    const struct profile *profile = checker.profile = chosen_profile();
    if (getenv("CHECKER_MEDDLES"))
        meddle();
    const char *monitor = getenv("FI_MR_CACHE_MONITOR") ?: "memhooks";
    REQUIRE(strcmp(monitor, getenv("CHECKER_MONITOR") ?: monitor) == 0, "the monitor is %s", monitor);
    *list = NULL;
    if (!suits(profile, hints))
        return -FI_ENODATA;
    for (const char *card = getenv("CHECKER_CARDS") ?: profile->cards; *card; list = &(*list)->next) {
        size_t length = strcspn(card, ",");
        *list = describe(profile, hints, card, length);
        card += length + (card[length] == ',');
    }
    return 0;
}

EXPORT int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
    if (checker.endpoint)
        return ((__typeof__(&fi_fabric))real_function("fi_fabric", NULL))(attributes, fabric, context);
    REQUIRE(strcmp(attributes->name, checker.profile->fabric) == 0, "there is no fabric %s",
            attributes->name);
    return open_fabric(fabric);
}
