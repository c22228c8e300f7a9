/* Sends itself a message and puts to itself, with one mistake that the argument names, or "none". It says
 * which liberties the checking layer took. */
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) ((call) ? (void)(printf("%s fails\n", #call), exit(1)) : (void)0)
#define POST(call)                                                                                           \
    while ((call) == -FI_EAGAIN)                                                                             \
    continue

enum { ROUNDS = 30, SLOT = 16 << 10 };

static const char *mistake;
static struct fi_info *info;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *ep;
static struct fid_mr *region;
static fi_addr_t self;
static char memory[4][SLOT];
static struct fi_context2 contexts[4];

static bool makes(const char *name)
{
    return strcmp(mistake, name) == 0;
}

static void open_endpoint(void)
{
    static struct fi_info *hints;
    static struct fid_fabric *fabric;
    char name[256];
    CHECK(!(hints = fi_allocinfo()));
    hints->ep_attr->type = FI_EP_RDM;
    hints->caps = FI_MSG | FI_RMA;
    hints->mode = makes("mode") ? 0 : FI_CONTEXT2;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_ENDPOINT |
                                  (makes("long key") ? 0 : FI_MR_PROV_KEY);
    CHECK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
    CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
    CHECK(fi_domain(fabric, info, &domain, NULL));
    CHECK(fi_av_open(domain, &(struct fi_av_attr){0}, &av, NULL));
    struct fi_cq_attr queue = {.size = makes("short queue") ? 1 : 1024, .format = FI_CQ_FORMAT_MSG};
    CHECK(fi_cq_open(domain, &queue, &cq, NULL));
    int (**cxi_operations)(struct fid *, bool);
    if (!makes("default mode") &&
        fi_open_ops(&domain->fid, "dom_ops_v3", 0, (void **)&cxi_operations, NULL) == 0)
        CHECK(cxi_operations[2](&domain->fid, true));
    CHECK(fi_endpoint(domain, info, &ep, NULL));
    struct fid_eq *eq;
    CHECK(fi_eq_open(fabric, &(struct fi_eq_attr){0}, &eq, NULL));
    CHECK(!makes("no event queue") && fi_ep_bind(ep, &eq->fid, 0));
    CHECK(fi_ep_bind(ep, &av->fid, 0) || fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV) || fi_enable(ep));
    CHECK(fi_getname(&ep->fid, name, &(size_t){sizeof name}));
    CHECK(fi_av_insert(av, name, 1, &self, 0, NULL) != 1);
}

static void register_memory(void)
{
    struct fi_mr_attr attributes = {
        .mr_iov = &(struct iovec){memory, makes("short region") ? 1 : sizeof memory},
        .iov_count = 1,
        .access = FI_SEND | FI_RECV | FI_WRITE | (makes("read-only") ? FI_REMOTE_READ : FI_REMOTE_WRITE),
        .requested_key = UINT64_C(1) << 32};
    CHECK(fi_mr_regattr(domain, &attributes, 0, &region));
    if (info->domain_attr->mr_mode & FI_MR_ENDPOINT && !makes("not enabled"))
        CHECK((!makes("not bound") && fi_mr_bind(region, &ep->fid, 0)) || fi_mr_enable(region));
}

static void await(int count)
{
    while (count > 0) {
        ssize_t result = fi_cq_read(cq, &(struct fi_cq_msg_entry){0}, 1);
        CHECK(result != 1 && result != -FI_EAGAIN);
        count -= result == 1;
    }
}

/* True if the second message overtakes the first. */
static bool send_two(void)
{
    void *descriptor = makes("no descriptor") ? NULL : fi_mr_desc(region);
    for (int index = 0; index < 2; index++)
        POST(fi_recv(ep, memory[2 + index], SLOT, descriptor, FI_ADDR_UNSPEC, &contexts[2 + index]));
    if (makes("long injection"))
        POST(fi_inject(ep, memory, info->tx_attr->inject_size + 1, self));
    for (int index = 0; index < 2; index++) {
        memory[index][0] = (char)index;
        struct fi_msg message = {&(struct iovec){memory[index], makes("long message") ? SLOT : 1},
                                 &descriptor,
                                 1,
                                 self,
                                 makes("no context") ? NULL : &contexts[index],
                                 0};
        POST(fi_sendmsg(ep, &message, FI_TRANSMIT_COMPLETE));
    }
    if (makes("context reused"))
        memset(contexts, 0, sizeof contexts);
    if (makes("region closed"))
        fi_close(&region->fid);
    if (makes("address removed"))
        fi_av_remove(av, &self, 1, 0);
    memory[0][0] = makes("buffer reused") ? 2 : 0;
    await(4);
    return memory[2][0] == 1;
}

/* True if it completes before its data has arrived. */
static bool put(void)
{
    bool is_virtual = !(info->domain_attr->mr_mode & FI_MR_VIRT_ADDR) == makes("wrong base");
    struct fi_rma_iov target = {is_virtual ? (uintptr_t)&memory[1][1] : SLOT + 1, 1, fi_mr_key(region)};
    struct fi_msg_rma message = {
        &(struct iovec){memory[0], 1}, &(void *){fi_mr_desc(region)}, 1, self, &target, 1, contexts, 0};
    bool asks_for_delivery = strcmp(info->fabric_attr->name, "efa-direct") != 0 && !makes("early");
    memory[0][0] = 3;
    memory[1][1] = 0;
    POST(fi_writemsg(ep, &message, asks_for_delivery || makes("delivery") ? FI_DELIVERY_COMPLETE : 0));
    await(1);
    return *(volatile char *)&memory[1][1] != 3;
}

int main(int count, char **arguments)
{
    CHECK(count != 2);
    mistake = arguments[1];
    open_endpoint();
    register_memory();
    bool has_overtaken = false;
    bool was_early = false;
    for (int round = 0; round < ROUNDS; round++) {
        has_overtaken |= send_two();
        was_early |= put();
    }
    printf("%s, %s\n", has_overtaken ? "reordered" : "in order", was_early ? "early" : "delivered");
    return 0;
}
