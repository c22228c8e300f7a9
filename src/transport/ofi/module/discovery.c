#include "transport/ofi/module/discovery.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/compiler.h"

/* The forms of these functions that 1.17 has, so that a module that was built on a later release loads there.
 * Only this file calls them. */
__asm__(".symver fi_getinfo,fi_getinfo@FABRIC_1.3\n"
        ".symver fi_dupinfo,fi_dupinfo@FABRIC_1.3\n"
        ".symver fi_freeinfo,fi_freeinfo@FABRIC_1.3");

#define OLDEST_VERSION FI_VERSION(1, 17)

/* From this version on, EFA uses its card's RDMA unasked. Later ones lengthen structs. */
#define WANTED_VERSION FI_VERSION(1, 18)

#define CARD .is_card = true, .message_limit = 16 * KIB, .eager_limit = 32 * KIB
#define SOCKETS .is_ordered = true, .receives = 8, .message_limit = 64 * KIB, .eager_limit = 64 * KIB

/* In order of preference. Omni-Path's cards leave gets and puts to the CPU. In 1.17, "net" is what became
 * "tcp", and "tcp" works only under rxm. */
static const struct traits providers[] = {
    {"efa", CARD, .least_gpu_use = OFI_FIRST_GPU},
    {"cxi", CARD, .is_offloaded = true, .has_atomics = true, .is_ordered = true, .may_lose_injected = true,
     .waking = WAKES_MOSTLY, .least_gpu_use = OFI_ANY_GPU},
    {"psm2", CARD, .is_ordered = true, .waking = WAKES_NEVER},
    {"opx", CARD, .is_ordered = true, .waking = WAKES_NEVER},
    {"verbs;ofi_rxm", CARD, .is_offloaded = true, .is_ordered = true, .may_lose_injected = true,
     .least_gpu_use = OFI_FIRST_GPU},
    {"tcp", SOCKETS},
    {"tcp;ofi_rxm", .is_ordered = true, .message_limit = 16 * KIB, .eager_limit = 64 * KIB},
    {"net", SOCKETS},
    /* It can hang for good once its window of 128 datagrams is full, and sooner overflows the receiver's
     * socket. Injected messages could not be counted. */
    {"udp;ofi_rxd", .prefers_messages = true, .waking = WAKES_MOSTLY, .message_limit = FABRIC_COPY_LIMIT,
     .eager_limit = 32 * KIB, .window = 6},
    {NULL, .prefers_messages = true, .waking = WAKES_NEVER, .message_limit = 16 * KIB,
     .eager_limit = 32 * KIB},
};

struct search {
    const struct ofi_choices *choices;
    const struct fabric_user *user;
    domain_opener *open;
    const char *failure; /* of the best provider that was there */
    bool has_card_failed;
};

static const struct traits *traits_named(const char *name)
{
    const struct traits *traits = providers;
    while (traits->name && strcmp(traits->name, name) != 0)
        traits++;
    return traits;
}

/* A provider that is offered a prefix or raw keys may take them though it has no need, and be slower. */
static struct fi_info *make_hints(const struct traits *traits)
{
    struct fi_info *hints = fi_allocinfo();
    if (!hints)
        return NULL;
    hints->ep_attr->type = FI_EP_RDM;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV | FI_RX_CQ_DATA;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                  FI_MR_ENDPOINT | FI_MR_HMEM | FI_MR_MMU_NOTIFY | FI_MR_RMA_EVENT;
    /* Rxm takes the level of completion from here, and not from each send. */
    hints->tx_attr->op_flags = FI_TRANSMIT_COMPLETE;
    if (traits->is_ordered) {
        hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
        hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
        hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    }
    if (!traits->name) {
        hints->mode |= FI_MSG_PREFIX;
        hints->domain_attr->mr_mode |= FI_MR_RAW;
    } else if (!(hints->fabric_attr->prov_name = strdup(traits->name))) {
        fi_freeinfo(hints);
        return NULL;
    }
    return hints;
}

/* The caller frees the list. */
static struct fi_info *list_domains(const struct traits *traits, enum ofi_gpu_use gpu_use)
{
    struct fi_info *hints = make_hints(traits);
    if (!hints)
        return NULL;
    uint32_t version = fi_version() < WANTED_VERSION ? OLDEST_VERSION : WANTED_VERSION;
    uint64_t caps = FI_MSG | FI_RMA | (traits->has_atomics ? FI_ATOMIC : 0);
    bool wants_gpu = traits->least_gpu_use != OFI_NO_GPU && gpu_use >= traits->least_gpu_use;
    struct fi_info *list = NULL;
    for (int tries = 1 + wants_gpu; tries > 0 && !list; tries--) {
        hints->caps = caps | (tries == 2 ? FI_HMEM : 0);
        if (fi_getinfo(version, NULL, NULL, 0, hints, &list) != 0)
            list = NULL;
    }
    fi_freeinfo(hints);
    return list;
}

static bool has_ip_address(const struct fi_info *info)
{
    return info->src_addr && (info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
                              info->addr_format == FI_SOCKADDR_IN6);
}

/* A list may hold several providers, and EFA's has two fabrics. The first of them is libfabric's best. */
static bool is_same_network(const struct fi_info *one, const struct fi_info *other)
{
    return strcmp(one->fabric_attr->prov_name, other->fabric_attr->prov_name) == 0 &&
           (has_ip_address(one) || strcmp(one->fabric_attr->name, other->fabric_attr->name) == 0);
}

/* Sets *is_offered if the provider has a domain, whether or not that may be used. */
static struct fi_info *choose_domain(const struct search *search, const struct traits *traits,
                                     struct fi_info *list, bool *is_offered)
{
    struct fi_info *infos[OFI_DOMAIN_LIMIT];
    struct ofi_domain domains[OFI_DOMAIN_LIMIT];
    int count = 0;
    for (struct fi_info *info = list; info && count < OFI_DOMAIN_LIMIT; info = info->next) {
        if (traits_named(info->fabric_attr->prov_name) != traits ||
            (count > 0 && !is_same_network(infos[0], info)))
            continue;
        infos[count] = info;
        domains[count++] = (struct ofi_domain){info->domain_attr->name,
                                               has_ip_address(info) ? info->src_addr : NULL, traits->is_card};
    }
    *is_offered = count > 0;
    int chosen = count > 0 ? search->choices->choose_domain(domains, count, search->user->local_rank) : -1;
    return chosen >= 0 ? infos[chosen] : NULL;
}

/* Libfabric's own setting covers only tcp, and lets two processes bind one port. Each rank begins at another.
 */
static const char *open_within_ports(const struct search *search, const struct traits *traits,
                                     struct fi_info *info)
{
    const struct ofi_choices *choices = search->choices;
    bool is_port_taken;
    if (choices->ports == 0 || traits->is_card || !has_ip_address(info))
        return search->open(traits, info, &is_port_taken);
    for (int tried = 0; tried < choices->ports; tried++) {
        /* The port lies at the same place in an address of IPv6. */
        ((struct sockaddr_in *)info->src_addr)->sin_port =
            htons(choices->first_port + (search->user->local_rank + tried) % choices->ports);
        const char *failure = search->open(traits, info, &is_port_taken);
        if (!failure || !is_port_taken)
            return failure;
    }
    return "it finds no free port in DUNLIN_PORTS; it needs one for each rank, beside Dunlin's own";
}

/* True if it has started. Its list then stays, since some providers go on reading it. */
static bool try_provider(struct search *search, const struct traits *traits)
{
    static char text[256];
    struct fi_info *list = list_domains(traits, search->choices->gpu_use);
    bool is_offered;
    struct fi_info *info = choose_domain(search, traits, list, &is_offered);
    const char *failure =
        info ? open_within_ports(search, traits, info) : "DUNLIN_INTERFACES allows none of its devices";
    if (!failure)
        return true;
    if (is_offered && (!search->failure || (info && traits->is_card && !search->has_card_failed))) {
        snprintf(text, sizeof text, "libfabric's provider %s cannot be used: %s",
                 (info ? info : list)->fabric_attr->prov_name, failure);
        search->failure = text;
    }
    search->has_card_failed |= info && traits->is_card;
    if (list)
        fi_freeinfo(list);
    return false;
}

/* A card that fails is an error to report, and no reason to go on in software. */
static bool may_try(const struct search *search, const struct traits *traits, const char *wanted)
{
    return traits->is_card ||
           (search->user->is_named && !search->has_card_failed && (traits->name || wanted));
}

static const char *explain_absence(const struct fabric_user *user, const char *wanted)
{
    static char text[256];
    snprintf(text, sizeof text,
             "libfabric has no provider for %s%s%.64s; fi_info -t FI_EP_RDM lists its providers, and "
             "FI_LOG_LEVEL=info says what each lacks",
             user->is_named ? "reliable messages and remote access" : "this host's cards",
             wanted ? " within FI_PROVIDER=" : "", wanted ? wanted : "");
    return text;
}

static const char *check_version(void)
{
    static char text[96];
    uint32_t version = fi_version();
    snprintf(text, sizeof text, "libfabric is version %u.%u, but Dunlin needs 1.17 or later",
             FI_MAJOR(version), FI_MINOR(version));
    return version < OLDEST_VERSION ? text : NULL;
}

/* Libfabric hides the providers that FI_PROVIDER does not name, but takes "tcp;ofi_rxm" to allow "tcp" too.
 */
const char *discover(const struct ofi_choices *choices, const struct fabric_user *user, domain_opener *open)
{
    const char *failure = check_version();
    if (failure)
        return failure;
    const char *wanted = getenv("FI_PROVIDER");
    wanted = wanted && *wanted ? wanted : NULL;
    const struct traits *first = wanted && traits_named(wanted)->name ? traits_named(wanted) : NULL;
    struct search search = {.choices = choices, .user = user, .open = open};
    if (first && may_try(&search, first, wanted) && try_provider(&search, first))
        return NULL;
    for (const struct traits *traits = providers; traits < providers + LENGTH_OF(providers); traits++)
        if (traits != first && may_try(&search, traits, wanted) && try_provider(&search, traits))
            return NULL;
    return search.failure ? search.failure : explain_absence(user, wanted);
}
