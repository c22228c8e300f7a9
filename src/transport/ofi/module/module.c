/* Opens the endpoint, and learns its limits.
 *
 * Nothing is closed at exit: a later session may need it, some providers then wait for peers that are gone,
 * and the kernel takes back all that they hold. */
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_ext.h>
#include <stdio.h>
#include <string.h>

#include "transport/ofi/module/endpoint.h"

/* Options of an endpoint that the headers of 1.17 lack. An older library does not know them. */
enum {
    OPTION_CUDA_API_PERMITTED = 10,
    OPTION_MAX_MSG_SIZE = 12,
    OPTION_MAX_RMA_SIZE = 14,
    OPTION_INJECT_MSG_SIZE = 16,
    OPTION_EFA_EMULATED_READ = FI_OPT_EFA_RNR_RETRY + 1,
    OPTION_EFA_EMULATED_WRITE,
};

enum { ADDRESS_LIMIT = 256, PEER_LIMIT = 32, QUEUE_LIMIT = 512, SEGMENT_BYTES = 64 * KIB };

struct ofi_endpoint ofi;

static struct fabric_port *port;
static char own_address[ADDRESS_LIMIT];
static int last_result; /* that was explained */

/* NULL for success. The sentence lasts until the next call. */
static const char *explain(const char *step, int result)
{
    static char text[160];
    last_result = result;
    snprintf(text, sizeof text, "it cannot %s: %s", step, fi_strerror(-result));
    return result == 0 ? NULL : text;
}

static bool is_provider(const char *name)
{
    return strcmp(ofi.info->fabric_attr->prov_name, name) == 0;
}

/* Unless it is told, Slingshot's provider ignores descriptors, and pins the buffer of each get and put anew.
 * The struct is the start of its fi_cxi_dom_ops, whose header comes only with that provider. */
static int have_descriptors_used(void)
{
    struct {
        void (*before[2])(void);
        int (*enable_hybrid_mr_desc)(struct fid *domain, bool enable);
    } * operations;
    if (!is_provider("cxi"))
        return 0;
    int result = fi_open_ops(&ofi.domain->fid, "dom_ops_v3", 0, (void **)&operations, NULL);
    return result ? result : operations->enable_hybrid_mr_desc(&ofi.domain->fid, true);
}

/* EFA's provider aborts the process if it has nowhere to report an error that belongs to no operation. */
static int bind_event_queue(void)
{
    if (!is_provider("efa"))
        return 0;
    int result = fi_eq_open(ofi.fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_NONE}, &ofi.eq, NULL);
    return result ? result : fi_ep_bind(ofi.ep, &ofi.eq->fid, 0);
}

/* Completions must have room for all that can be posted, since not every provider guards against overrun. */
static int open_queue(void)
{
    struct fi_cq_attr attributes = {.size = ofi.info->tx_attr->size + ofi.info->rx_attr->size,
                                    .format = FI_CQ_FORMAT_MSG,
                                    .wait_obj = FI_WAIT_FD};
    if (ofi.traits->waking != WAKES_NEVER && fi_cq_open(ofi.domain, &attributes, &ofi.cq, NULL) == 0)
        return 0;
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(ofi.domain, &attributes, &ofi.cq, NULL);
}

/* A provider that calls CUDA could wait for a kernel that waits for a message. One that cannot do without
 * gets no device memory. */
static bool takes_gpu_memory(void)
{
    if (!(ofi.info->caps & FI_HMEM))
        return false;
    bool is_permitted = false;
    int result = fi_setopt(&ofi.ep->fid, FI_OPT_ENDPOINT, OPTION_CUDA_API_PERMITTED, &is_permitted,
                           sizeof is_permitted);
    return result == 0 || result == -FI_ENOPROTOOPT;
}

static int enable_endpoint(void)
{
    int result = fi_ep_bind(ofi.ep, &ofi.av->fid, 0);
    if (result == 0)
        result = fi_ep_bind(ofi.ep, &ofi.cq->fid, FI_TRANSMIT | FI_RECV);
    if (result == 0)
        result = bind_event_queue();
    port->takes_gpu_memory = takes_gpu_memory();
    if (result == 0)
        result = fi_enable(ofi.ep);
    ofi.address_length = sizeof own_address;
    return result ? result : fi_getname(&ofi.ep->fid, own_address, &ofi.address_length);
}

static const char *open_objects(struct fi_info *info)
{
    struct fi_av_attr vector = {.type = info->domain_attr->av_type, .count = ofi.user->job_size};
    const char *failure = explain("open its fabric", fi_fabric(info->fabric_attr, &ofi.fabric, NULL));
    if (!failure)
        failure = explain("open the device", fi_domain(ofi.fabric, info, &ofi.domain, NULL));
    if (!failure)
        failure = explain("set up the device", have_descriptors_used());
    if (!failure)
        failure = explain("make an address vector", fi_av_open(ofi.domain, &vector, &ofi.av, NULL));
    if (!failure)
        failure = explain("make a completion queue", open_queue());
    if (!failure)
        failure = explain("make an endpoint", fi_endpoint(ofi.domain, info, &ofi.ep, NULL));
    return failure ? failure : explain("enable its endpoint", enable_endpoint());
}

/* A region that is bound to the endpoint must close before it, and others after. */
static void close_objects(void)
{
    if (ofi.info->domain_attr->mr_mode & FI_MR_ENDPOINT)
        buffers_close();
    if (ofi.ep)
        fi_close(&ofi.ep->fid);
    buffers_close();
    void *objects[] = {ofi.cq, ofi.eq, ofi.av, ofi.domain, ofi.fabric};
    for (size_t index = 0; index < LENGTH_OF(objects); index++)
        if (objects[index])
            fi_close(objects[index]);
}

/* The lesser of the endpoint's own limit, if it tells one, and the general one. */
static size_t limit_of(int option, size_t general, size_t most)
{
    size_t value;
    if (fi_getopt(&ofi.ep->fid, FI_OPT_ENDPOINT, option, &value, &(size_t){sizeof value}) != 0)
        value = general;
    value = value < general ? value : general;
    return value < most ? value : most;
}

static const char *learn_limits(void)
{
    const struct fi_info *info = ofi.info;
    ofi.prefix = info->mode & FI_MSG_PREFIX ? info->ep_attr->msg_prefix_size : 0;
    size_t overhead = ofi.prefix + MESSAGE_OVERHEAD;
    size_t longest =
        limit_of(OPTION_MAX_MSG_SIZE, info->ep_attr->max_msg_size, ofi.traits->message_limit + overhead);
    if (ofi.prefix > PREFIX_LIMIT || longest < FABRIC_COPY_LIMIT + overhead)
        return "its messages are too short";
    ofi.message_limit = (longest - overhead) / KIB * KIB;
    int window = ofi.traits->window;
    ofi.access_limit =
        limit_of(OPTION_MAX_RMA_SIZE, info->ep_attr->max_msg_size, window ? ofi.message_limit : INT32_MAX);
    if (ofi.traits->is_ordered && !ofi.traits->may_lose_injected && ofi.prefix == 0)
        ofi.inject_limit = limit_of(OPTION_INJECT_MSG_SIZE, info->tx_attr->inject_size, INJECT_LIMIT);
    ofi.queue_limit = (int)minimum(maximum(info->tx_attr->size, 1), QUEUE_LIMIT);
    ofi.peer_limit = (int)minimum(maximum(ofi.queue_limit / 4, 1), window ? window : PEER_LIMIT);
    return ofi.access_limit > 0 ? NULL : "it has no gets and puts";
}

static bool is_emulated(int option)
{
    bool value;
    return fi_getopt(&ofi.ep->fid, FI_OPT_ENDPOINT, option, &value, &(size_t){sizeof value}) != 0 || value;
}

static bool has_both_atomics(void)
{
    size_t count;
    return ofi.traits->has_atomics && fi_fetch_atomicvalid(ofi.ep, FI_UINT64, FI_SUM, &count) == 0 &&
           fi_compare_atomicvalid(ofi.ep, FI_UINT64, FI_CSWAP, &count) == 0;
}

/* Older EFA cards lack gets or puts, which the fabric "efa" then emulates. "efa-direct" emulates nothing, and
 * has one level of completion: the card acknowledges a put once it has written it. */
static void learn_abilities(void)
{
    const struct fi_fabric_attr *fabric = ofi.info->fabric_attr;
    bool is_efa = is_provider("efa");
    bool is_efa_direct = is_efa && strcmp(fabric->name, "efa-direct") == 0;
    port->is_offloaded =
        ofi.traits->is_offloaded || is_efa_direct ||
        (is_efa && !is_emulated(OPTION_EFA_EMULATED_READ) && !is_emulated(OPTION_EFA_EMULATED_WRITE));
    ofi.put_completion = is_efa_direct ? FI_TRANSMIT_COMPLETE : FI_DELIVERY_COMPLETE;
    port->offloads_atomics = has_both_atomics();
    if (ofi.traits->waking == WAKES_NEVER || fi_control(&ofi.cq->fid, FI_GETWAIT, &ofi.descriptor) != 0)
        ofi.descriptor = -1;
}

static bool has_atomics(struct fabric_handle *handle)
{
    (void)handle;
    return port->offloads_atomics;
}

/* An access to the program's own memory cannot be taken back, except by losing all peers (handles.c).
 * Software never ends one to a silent host, so a job that must survive that sends messages instead. */
static bool uses_programs_memory(void)
{
    return port->is_offloaded || !(ofi.user->tolerates_faults || ofi.traits->prefers_messages);
}

/* The fabric of an IP network has its subnet's name, which routers make irrelevant. */
static void describe(void)
{
    static char network[128];
    const struct fi_info *info = ofi.info;
    snprintf(network, sizeof network, "%s, protocol %u.%u, address format %u",
             is_provider("efa") ? info->fabric_attr->name : info->fabric_attr->prov_name,
             info->ep_attr->protocol, info->ep_attr->protocol_version, info->addr_format);
    port->network = network;
    port->devices = info->domain_attr->name;
    port->address = own_address;
    port->address_length = ofi.address_length;
    port->descriptor = ofi.descriptor;
    port->eager_limit = ofi.traits->eager_limit;
    port->segment_bytes = SEGMENT_BYTES;
    port->message_limit = ofi.message_limit;
    port->least_to_register = uses_programs_memory() ? LONGEST_COPY : INT64_MAX;
    port->takes_gpu_memory &= uses_programs_memory();
}

static const char *open_domain(const struct traits *traits, struct fi_info *info, bool *is_port_taken)
{
    ofi = (struct ofi_endpoint){.info = info, .traits = traits, .user = ofi.user};
    const char *failure = open_objects(info);
    *is_port_taken = last_result == -FI_EADDRINUSE;
    if (!failure)
        failure = learn_limits();
    if (!failure)
        failure = explain("register its buffers, for which `ulimit -l` may be too low", buffers_open());
    if (!failure)
        failure = explain("post its buffers, for which `ulimit -l` may be too low", receives_open());
    if (failure) {
        close_objects();
        return failure;
    }
    learn_abilities();
    describe();
    return NULL;
}

static const char *open_module(const struct ofi_choices *choices, const struct fabric_user *user,
                               struct fabric_port *result)
{
    static const struct fabric_provider provider = {
        .connect = connect_to,
        .disconnect = disconnect,
        .send = send_message,
        .send_at_once = send_at_once,
        .send_copy = send_copy,
        .register_memory = register_memory,
        .deregister = deregister,
        .open_key = open_key,
        .close_key = close_key,
        .has_atomics = has_atomics,
        .start_access = start_access,
        .is_done = is_done,
        .abandon = abandon,
        .progress = progress,
        .prepare_sleep = prepare_sleep,
    };
    port = result;
    *port = (struct fabric_port){.provider = &provider};
    ofi.user = user;
    return discover(choices, user, open_domain);
}

EXPORT const struct ofi_module dunlin_ofi_module = {open_module};
