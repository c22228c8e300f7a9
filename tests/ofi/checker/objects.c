/* The one fabric, domain, address vector, completion queue and endpoint that a process may have. */
#include <rdma/fi_ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "checker.h"

/* Later headers have these options. */
enum { CUDA_API_PERMITTED = 10, MAX_MSG_SIZE = 12, MAX_RMA_SIZE = 14 };
enum { EFA_EMULATED_READ = FI_OPT_EFA_RNR_RETRY + 1, EFA_EMULATED_WRITE };

static struct peer *peers[KNOWN_LIMIT];
static struct name own_name;
static struct fid_av vector;
static struct fid_cq queue;
static struct fid_eq events;
static bool has_vector, has_descriptor, has_events, uses_descriptors;
static uint64_t queue_directions;

static int close_nothing(struct fid *object)
{
    (void)object;
    return 0;
}

static struct fi_ops plain = {.size = sizeof plain, .close = close_nothing};

/* The address vector */

struct peer *peer_at(fi_addr_t address)
{
    REQUIRE(address < KNOWN_LIMIT && peers[address], "the address is not in the vector");
    return peers[address];
}

static int insert(struct fid_av *av, const void *name, size_t count, fi_addr_t *address, uint64_t flags,
                  void *context)
{
    REQUIRE(av == &vector && count == 1 && !flags && !context, "an insertion that is not modelled");
    pthread_mutex_lock(&checker.lock);
    for (*address = 0; peers[*address]; ++*address)
        REQUIRE(*address + 1 < KNOWN_LIMIT, "too many addresses");
    struct peer *peer = peers[*address] = allocate(sizeof *peer);
    memcpy(&peer->name, name, sizeof peer->name);
    peer->on_wire = wire_connect(peer->name.wire);
    checker.exposed.known[*address] = peer->name.process;
    pthread_mutex_unlock(&checker.lock);
    return 1;
}

/* What has no completion to wait for is lost. */
static int remove_address(struct fid_av *av, fi_addr_t *address, size_t count, uint64_t flags)
{
    REQUIRE(av == &vector && count == 1 && !flags, "a removal that is not modelled");
    pthread_mutex_lock(&checker.lock);
    struct peer *peer = peer_at(*address);
    REQUIRE(peer->operations == 0, "an address is removed while it has operations");
    card_drop(peer);
    wire_disconnect(peer->on_wire);
    free(peer);
    peers[*address] = NULL;
    checker.exposed.known[*address] = 0;
    pthread_mutex_unlock(&checker.lock);
    return 0;
}

static int open_vector(struct fid_domain *domain, struct fi_av_attr *attributes, struct fid_av **av,
                       void *context)
{
    static struct fi_ops_av operations = {sizeof operations, .insert = insert, .remove = remove_address};
    REQUIRE(domain && !attributes->name && !attributes->flags, "a vector that is not modelled");
    vector = (struct fid_av){{FI_CLASS_AV, context, &plain}, &operations};
    *av = &vector;
    return 0;
}

/* The completion queue */

static struct operation *next_completion(void)
{
    struct link *link = checker.completions.first;
    return link ? CONTAINER_OF(link, struct operation, link) : NULL;
}

static ssize_t read_completions(struct fid_cq *cq, void *buffer, size_t capacity)
{
    (void)cq;
    struct fi_cq_msg_entry *entries = buffer;
    pthread_mutex_lock(&checker.lock);
    card_work(false);
    size_t count = 0;
    struct operation *next;
    for (; count < capacity && (next = next_completion()) && !next->error; count++) {
        entries[count] = (struct fi_cq_msg_entry){.op_context = next->context, .len = next->length};
        retire(next);
    }
    bool has_error = next_completion();
    pthread_mutex_unlock(&checker.lock);
    return count > 0 ? (ssize_t)count : has_error ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t read_error(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
    (void)cq;
    (void)flags;
    pthread_mutex_lock(&checker.lock);
    struct operation *next = next_completion();
    bool has_error = next && next->error;
    if (has_error) {
        entry->op_context = next->context;
        entry->err = next->error;
        retire(next);
    }
    pthread_mutex_unlock(&checker.lock);
    return has_error ? 1 : -FI_EAGAIN;
}

static int control_queue(struct fid *cq, int command, void *argument)
{
    (void)cq;
    if (command != FI_GETWAIT || !has_descriptor)
        return -FI_ENODATA;
    *(int *)argument = card_descriptor();
    return 0;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **cq,
                      void *context)
{
    static struct fi_ops general = {sizeof general, .close = close_nothing, .control = control_queue};
    static struct fi_ops_cq operations = {sizeof operations, .read = read_completions, .readerr = read_error};
    REQUIRE(domain && attributes->format == FI_CQ_FORMAT_MSG, "a queue that is not modelled");
    REQUIRE(checker.profile->manages_resources || attributes->size >= 2 * checker.profile->queue_size,
            "the completion queue can overrun");
    has_descriptor = attributes->wait_obj == FI_WAIT_FD;
    if (has_descriptor && checker.profile->descriptor == DESCRIPTOR_NONE)
        return -FI_ENOSYS;
    queue = (struct fid_cq){{FI_CLASS_CQ, context, &general}, &operations};
    *cq = &queue;
    return 0;
}

static int try_wait(struct fid_fabric *fabric, struct fid **objects, int count)
{
    (void)fabric;
    REQUIRE(count == 1 && objects[0] == &queue.fid && has_descriptor, "there is nothing to wait on");
    pthread_mutex_lock(&checker.lock);
    card_work(true);
    card_arm();
    bool has_work = next_completion();
    pthread_mutex_unlock(&checker.lock);
    return has_work ? -FI_EAGAIN : 0;
}

/* The event queue. CHECKER_EVENT is the number of the one error that it reports. */

static ssize_t read_event_error(struct fid_eq *eq, struct fi_eq_err_entry *entry, uint64_t flags)
{
    static bool has_reported;
    REQUIRE(eq == &events && !flags && entry->err_data_size == 0, "a read that is not modelled");
    if (has_reported || !getenv("CHECKER_EVENT"))
        return -FI_EAGAIN;
    has_reported = true;
    entry->err = atoi(getenv("CHECKER_EVENT"));
    return sizeof *entry;
}

static int open_events(struct fid_fabric *fabric, struct fi_eq_attr *attributes, struct fid_eq **result,
                       void *context)
{
    static struct fi_ops_eq operations = {sizeof operations, .readerr = read_event_error};
    REQUIRE(fabric && attributes->wait_obj == FI_WAIT_NONE, "an event queue that is not modelled");
    events = (struct fid_eq){{FI_CLASS_EQ, context, &plain}, &operations};
    *result = &events;
    return 0;
}

/* Slingshot's own calls */

static int use_descriptors(struct fid *domain, bool enable)
{
    REQUIRE(domain && !checker.endpoint, "an endpoint takes the mode that its domain had when it was made");
    uses_descriptors = enable;
    return 0;
}

static int open_operations(struct fid *domain, const char *name, uint64_t flags, void **result, void *context)
{
    static int (*operations[3])(struct fid *, bool) = {[2] = use_descriptors};
    REQUIRE(domain && !flags && !context, "a call that is not modelled");
    *result = operations;
    return strcmp(checker.profile->provider, "cxi") == 0 && strcmp(name, "dom_ops_v3") == 0 ? 0 : -FI_EINVAL;
}

/* The endpoint */

static int bind_to_endpoint(struct fid *ep, struct fid *object, uint64_t flags)
{
    (void)ep;
    REQUIRE(!checker.is_enabled, "an object is bound to an endpoint that is enabled");
    has_vector |= object == &vector.fid;
    has_events |= object == &events.fid;
    queue_directions |= object == &queue.fid ? flags : 0;
    return 0;
}

static int control_endpoint(struct fid *ep, int command, void *argument)
{
    REQUIRE(command == FI_ENABLE && !argument, "a control that is not modelled");
    REQUIRE(has_vector && queue_directions == (FI_TRANSMIT | FI_RECV),
            "the endpoint lacks a vector or a queue");
    REQUIRE(has_events || strcmp(checker.profile->provider, "efa") != 0,
            "without an event queue, an error aborts");
    REQUIRE(uses_descriptors || strcmp(checker.profile->provider, "cxi") != 0,
            "descriptors would be ignored");
    checker.endpoint = ep;
    checker.is_enabled = true;
    card_start(&own_name);
    return 0;
}

static int close_endpoint(struct fid *ep)
{
    (void)ep;
    pthread_mutex_lock(&checker.lock);
    card_drop(NULL);
    checker.is_enabled = false;
    pthread_mutex_unlock(&checker.lock);
    return 0;
}

static int get_name(struct fid *ep, void *name, size_t *length)
{
    REQUIRE(ep == checker.endpoint, "an endpoint has no name before it is enabled");
    bool fits = *length >= sizeof own_name;
    *length = sizeof own_name;
    if (fits)
        memcpy(name, &own_name, sizeof own_name);
    return fits ? 0 : -FI_ETOOSMALL;
}

static int get_option(struct fid *ep, int level, int option, void *value, size_t *length)
{
    const struct profile *profile = checker.profile;
    REQUIRE(ep && level == FI_OPT_ENDPOINT, "an option that is not modelled");
    bool is_size = option == MAX_MSG_SIZE || option == MAX_RMA_SIZE;
    if (strcmp(profile->provider, "efa") != 0 ||
        !(is_size || option == EFA_EMULATED_READ || option == EFA_EMULATED_WRITE))
        return -FI_ENOPROTOOPT;
    REQUIRE(*length == (is_size ? sizeof(size_t) : sizeof(bool)), "the option has another type");
    if (is_size)
        *(size_t *)value = option == MAX_MSG_SIZE ? profile->message_size : profile->access_size;
    else
        *(bool *)value = option == EFA_EMULATED_WRITE && profile->emulates_writes;
    return 0;
}

/* With emulation, EFA copies device memory by CUDA's calls. */
static int set_option(struct fid *ep, int level, int option, const void *value, size_t length)
{
    REQUIRE(ep && !checker.is_enabled, "an option is set on an endpoint that is enabled");
    if (level != FI_OPT_ENDPOINT || option != CUDA_API_PERMITTED || length != sizeof(bool))
        return -FI_ENOPROTOOPT;
    return !*(const bool *)value && checker.profile->emulates_writes ? -FI_EOPNOTSUPP : 0;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
    static struct fi_ops general = {sizeof general, close_endpoint, bind_to_endpoint,
                                    .control = control_endpoint};
    static struct fi_ops_ep options = {sizeof options, .getopt = get_option, .setopt = set_option};
    static struct fi_ops_cm names = {sizeof names, .getname = get_name};
    static struct fid_ep endpoint;
    REQUIRE(domain && info == checker.info && !checker.endpoint, "an endpoint that is not modelled");
    endpoint = (struct fid_ep){.fid = {FI_CLASS_EP, context, &general},
                               .ops = &options,
                               .cm = &names,
                               .msg = &message_operations,
                               .rma = &access_operations,
                               .atomic = &atomic_operations};
    *ep = &endpoint;
    return 0;
}

/* Slingshot refuses a job that has not been given a virtual network. */
static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
                       void *context)
{
    (void)fabric;
    static struct fi_ops general = {sizeof general, .close = close_nothing, .control = control_domain,
                                    .ops_open = open_operations};
    static struct fi_ops_domain operations = {sizeof operations, .av_open = open_vector,
                                              .cq_open = open_queue, .endpoint = open_endpoint};
    static struct fid_domain domain;
    if (getenv("CHECKER_REFUSES"))
        return -FI_ENOSYS;
    checker.info = info;
    domain = (struct fid_domain){{FI_CLASS_DOMAIN, context, &general}, &operations, &region_operations};
    *result = &domain;
    return 0;
}

int open_fabric(struct fid_fabric **result)
{
    static struct fi_ops_fabric operations = {sizeof operations, .domain = open_domain,
                                              .eq_open = open_events, .trywait = try_wait};
    static struct fid_fabric fabric = {.fid = {FI_CLASS_FABRIC, NULL, &plain}, .ops = &operations};
    *result = &fabric;
    return 0;
}
