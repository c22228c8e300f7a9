/* Carries the messages, in order, over the real library's tcp provider. */
#include <stdlib.h>
#include <string.h>

#include "checker.h"

/* A process that is stopped acknowledges nothing, and so takes only as much as a card would. */
enum { RECEIVES = 4, MOST_UNACKNOWLEDGED = 128 };

struct message {
    struct link link;
    fi_addr_t peer; /* that it is sent to */
    size_t length;
    char bytes[];
};

static struct {
    struct fid_fabric *fabric;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *ep;
    int descriptor;
    int unacknowledged;
    int unacknowledged_by[KNOWN_LIMIT];
    struct list arrived;
    char buffers[RECEIVES][LONGEST_MESSAGE];
} wire;

static void check(ssize_t result)
{
    REQUIRE(result == 0, "the tcp provider fails with %zd", result);
}

static void post_receive(void *buffer)
{
    check(fi_recv(wire.ep, buffer, LONGEST_MESSAGE, NULL, FI_ADDR_UNSPEC, buffer));
}

/* In 1.17 the provider that needs no rxm is called "net". */
static struct fi_info *find_provider(void)
{
    __typeof__(&fi_dupinfo) duplicate = real_function("fi_dupinfo", "FABRIC_1.3");
    __typeof__(&fi_getinfo) query = real_function("fi_getinfo", "FABRIC_1.3");
    __typeof__(&fi_version) version = real_function("fi_version", NULL);
    static struct fi_info *hints, *list;
    REQUIRE((hints = duplicate(NULL)), "out of memory");
    hints->caps = FI_MSG;
    hints->addr_format = FI_SOCKADDR_IN;
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = version() < FI_VERSION(1, 18) ? "net" : "tcp";
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->tx_attr->op_flags = FI_TRANSMIT_COMPLETE;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    check(query(FI_VERSION(1, 17), NULL, NULL, 0, hints, &list));
    for (struct fi_info *info = list; info; info = info->next)
        if (strcmp(info->fabric_attr->prov_name, hints->fabric_attr->prov_name) == 0)
            return info;
    return list;
}

void wire_open(char name[WIRE_NAME_LIMIT])
{
    __typeof__(&fi_fabric) open_real_fabric = real_function("fi_fabric", "FABRIC_1.1");
    struct fi_info *info = find_provider();
    struct fid_domain *domain;
    struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    check(open_real_fabric(info->fabric_attr, &wire.fabric, NULL));
    check(fi_domain(wire.fabric, info, &domain, NULL));
    check(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &wire.av, NULL));
    check(fi_cq_open(domain, &queue, &wire.cq, NULL));
    check(fi_endpoint(domain, info, &wire.ep, NULL));
    check(fi_ep_bind(wire.ep, &wire.av->fid, 0));
    check(fi_ep_bind(wire.ep, &wire.cq->fid, FI_TRANSMIT | FI_RECV));
    check(fi_enable(wire.ep));
    check(fi_control(&wire.cq->fid, FI_GETWAIT, &wire.descriptor));
    check(fi_getname(&wire.ep->fid, name, &(size_t){WIRE_NAME_LIMIT}));
    for (int index = 0; index < RECEIVES; index++)
        post_receive(wire.buffers[index]);
}

fi_addr_t wire_connect(const char name[WIRE_NAME_LIMIT])
{
    fi_addr_t peer;
    check(fi_av_insert(wire.av, name, 1, &peer, 0, NULL) - 1);
    return peer;
}

void wire_disconnect(fi_addr_t peer)
{
    check(fi_av_remove(wire.av, &peer, 1, 0));
}

bool wire_send(fi_addr_t peer, const void *data, size_t length)
{
    REQUIRE(length <= LONGEST_MESSAGE, "a message that is too long to be modelled");
    REQUIRE(peer < KNOWN_LIMIT, "too many addresses");
    if (wire.unacknowledged_by[peer] == MOST_UNACKNOWLEDGED)
        return false;
    struct message *copy = allocate(sizeof *copy + length);
    copy->peer = peer;
    bool is_taken = fi_send(wire.ep, memcpy(copy->bytes, data, length), length, NULL, peer, copy) == 0;
    wire.unacknowledged_by[peer] += is_taken;
    wire.unacknowledged += is_taken;
    if (!is_taken)
        free(copy);
    return is_taken;
}

static void take_completion(void *context, bool has_failed, size_t length)
{
    if (!context)
        return;
    if ((uintptr_t)context - (uintptr_t)wire.buffers >= sizeof wire.buffers) {
        wire.unacknowledged_by[((struct message *)context)->peer]--;
        wire.unacknowledged--;
        free(context);
        return;
    }
    if (!has_failed) {
        struct message *message = allocate(sizeof *message + length);
        message->length = length;
        memcpy(message->bytes, context, length);
        list_append(&wire.arrived, &message->link);
        checker.exposed.backlog++;
    }
    post_receive(context);
}

void wire_poll(void)
{
    for (;;) {
        struct fi_cq_msg_entry entry;
        struct fi_cq_err_entry error = {0};
        ssize_t result = fi_cq_read(wire.cq, &entry, 1);
        if (result == 1)
            take_completion(entry.op_context, false, entry.len);
        else if (result == -FI_EAVAIL && fi_cq_readerr(wire.cq, &error, 0) == 1)
            take_completion(error.op_context, true, 0);
        else
            return;
    }
}

ssize_t wire_receive(void *buffer, size_t capacity)
{
    if (!wire.arrived.first)
        return -1;
    struct message *message = CONTAINER_OF(wire.arrived.first, struct message, link);
    size_t length = message->length;
    memcpy(buffer, message->bytes, minimum(length, capacity));
    list_remove(&wire.arrived, &message->link);
    checker.exposed.backlog--;
    free(message);
    return (ssize_t)length;
}

int wire_prepare_sleep(void)
{
    return fi_trywait(wire.fabric, &(struct fid *){&wire.cq->fid}, 1) == 0 ? wire.descriptor : -1;
}

int wire_unacknowledged(void)
{
    return wire.unacknowledged;
}
