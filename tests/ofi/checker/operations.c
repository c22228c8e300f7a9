/* Checks each operation as it is posted, and again as its completion is read. */
#include <stdlib.h>
#include <string.h>

#include "checker.h"

enum { IN_USE = 0xc5, REFUSALS = 16 };

#define MODELLED_FLAGS (FI_COMPLETION | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)

static size_t context_size(void)
{
    uint64_t mode = checker.profile->mode;
    return mode & FI_CONTEXT2  ? sizeof(struct fi_context2)
           : mode & FI_CONTEXT ? sizeof(struct fi_context)
                               : 0;
}

static bool is_marked(const uint8_t *context)
{
    for (size_t index = 0; index < context_size(); index++)
        if (context[index] != IN_USE)
            return false;
    return true;
}

static void borrow(struct operation *operation)
{
    if (context_size() > 0) {
        REQUIRE(operation->context, "FI_CONTEXT: an operation has no context");
        REQUIRE(!is_marked(operation->context), "FI_CONTEXT: two operations have one context");
        memset(operation->context, IN_USE, context_size());
    }
    if (operation->region)
        operation->region->operations++;
    if (operation->peer)
        operation->peer->operations++;
    ++*(operation->kind == RECEIVE ? &checker.posted_receives : &checker.transmits);
}

void report(struct operation *operation, int error)
{
    if (operation->is_injected && error) {
        struct operation *completion = allocate(sizeof *completion);
        *completion = (struct operation){.is_injected = true, .error = error};
        list_append(&checker.completions, &completion->link);
    }
    if (operation->is_reported)
        return;
    REQUIRE(!operation->copy || memcmp(operation->copy, operation->buffer, operation->length) == 0 ||
                operation->kind == PUT,
            "the buffer of a send has changed before its completion");
    struct operation *completion = allocate(sizeof *completion);
    *completion = *operation;
    completion->error = error;
    list_append(&checker.completions, &completion->link);
    operation->is_reported = true;
}

static void give_back(const struct operation *completion)
{
    REQUIRE(is_marked(completion->context), "FI_CONTEXT: a context has changed before its completion");
    if (context_size() > 0)
        memset(completion->context, 0, context_size());
    if (completion->region)
        completion->region->operations--;
    if (completion->peer)
        completion->peer->operations--;
    --*(completion->kind == RECEIVE ? &checker.posted_receives : &checker.transmits);
}

void retire(struct operation *completion)
{
    if (!completion->is_injected)
        give_back(completion);
    list_remove(&checker.completions, &completion->link);
    free(completion);
}

struct posting {
    struct operation operation;
    fi_addr_t address;
    void *descriptor;
    uint64_t access;
    uint64_t flags;
};

/* Any operation may be refused at any time. */
static bool has_room(enum operation_kind kind)
{
    size_t used = kind == RECEIVE ? checker.posted_receives : checker.transmits;
    return used < checker.profile->queue_size && random_below(REFUSALS) > 0;
}

/* A completion says only as much as was asked for. */
static bool completes_early(const struct posting *posting)
{
    if (posting->operation.kind == SEND)
        return posting->flags & FI_INJECT_COMPLETE;
    return posting->operation.kind == PUT && checker.profile->has_delivery_complete &&
           !(posting->flags & FI_DELIVERY_COMPLETE);
}

static void accept_posting(const struct posting *posting)
{
    struct operation *operation = allocate(sizeof *operation);
    *operation = posting->operation;
    operation->peer = operation->kind == RECEIVE ? NULL : peer_at(posting->address);
    if (!operation->is_reported) {
        operation->region =
            region_for(posting->descriptor, operation->buffer, operation->length, posting->access);
        operation->buffer = bus_address_of(operation->region, operation->buffer);
        borrow(operation);
    }
    if (operation->kind == SEND || completes_early(posting))
        operation->copy = memcpy(allocate(operation->length), operation->buffer, operation->length);
    if (completes_early(posting))
        report(operation, 0);
    card_take(operation);
}

static ssize_t post(struct fid_ep *ep, const struct posting *posting)
{
    const struct profile *profile = checker.profile;
    enum operation_kind kind = posting->operation.kind;
    size_t length = posting->operation.length;
    REQUIRE(&ep->fid == checker.endpoint && checker.is_enabled, "the endpoint is not enabled");
    REQUIRE(checker.info->caps & (kind <= RECEIVE  ? FI_MSG
                                  : kind == ATOMIC ? FI_ATOMIC
                                                   : FI_RMA),
            "an operation needs a capability that was not asked for");
    REQUIRE(kind == RECEIVE || length <= (kind == SEND ? profile->message_size : profile->access_size),
            "an operation is longer than the provider allows");
    REQUIRE(kind > RECEIVE || length >= profile->prefix_size, "FI_MSG_PREFIX: a message has no room for it");
    REQUIRE(!(posting->flags & ~MODELLED_FLAGS), "a flag that is not modelled");
    REQUIRE(profile->has_delivery_complete || !(posting->flags & FI_DELIVERY_COMPLETE),
            "the provider has no FI_DELIVERY_COMPLETE");
    pthread_mutex_lock(&checker.lock);
    bool is_taken = has_room(kind);
    if (is_taken)
        accept_posting(posting);
    pthread_mutex_unlock(&checker.lock);
    return is_taken ? 0 : -FI_EAGAIN;
}

static ssize_t receive(struct fid_ep *ep, void *buffer, size_t length, void *descriptor, fi_addr_t source,
                       void *context)
{
    struct operation operation = {.kind = RECEIVE, .context = context, .buffer = buffer, .length = length};
    return post(ep, &(struct posting){operation, source, descriptor, FI_RECV, 0});
}

static ssize_t send_message(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
    REQUIRE(message->iov_count == 1, "a list of buffers is not modelled");
    struct operation operation = {.kind = SEND,
                                  .context = message->context,
                                  .buffer = message->msg_iov->iov_base,
                                  .length = message->msg_iov->iov_len};
    return post(ep, &(struct posting){operation, message->addr, message->desc ? *message->desc : NULL,
                                      FI_SEND, flags});
}

static ssize_t inject(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t address)
{
    REQUIRE(length <= checker.profile->inject_size, "a message is longer than inject_size");
    struct operation operation = {
        .kind = SEND, .is_injected = true, .is_reported = true, .buffer = (char *)buffer, .length = length};
    return post(ep, &(struct posting){.operation = operation, .address = address});
}

static ssize_t transfer(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags,
                        enum operation_kind kind)
{
    REQUIRE(message->iov_count == 1 && message->rma_iov_count == 1 &&
                message->rma_iov->len == message->msg_iov->iov_len,
            "a list of buffers is not modelled");
    struct operation operation = {.kind = kind,
                                  .context = message->context,
                                  .buffer = message->msg_iov->iov_base,
                                  .length = message->msg_iov->iov_len,
                                  .remote = message->rma_iov->addr,
                                  .key = message->rma_iov->key};
    return post(ep, &(struct posting){operation, message->addr, message->desc ? *message->desc : NULL,
                                      kind == GET ? FI_READ : FI_WRITE, flags});
}

static ssize_t get(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    return transfer(ep, message, flags, GET);
}

static ssize_t put(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    return transfer(ep, message, flags, PUT);
}

static uint64_t word_at(const void *buffer, void *descriptor)
{
    uint64_t word;
    region_for(descriptor, buffer, sizeof word, FI_WRITE);
    memcpy(&word, buffer, sizeof word);
    return word;
}

static ssize_t compare_atomic(struct fid_ep *ep, const void *operand, size_t count, void *descriptor,
                              const void *expected, void *expected_descriptor, void *result,
                              void *result_descriptor, fi_addr_t address, uint64_t remote, uint64_t key,
                              enum fi_datatype type, enum fi_op atomic, void *context)
{
    REQUIRE(count == 1 && type == FI_UINT64 && atomic == (expected ? FI_CSWAP : FI_SUM),
            "an atomic that is not modelled");
    struct operation operation = {.kind = ATOMIC,
                                  .context = context,
                                  .buffer = result,
                                  .length = sizeof(uint64_t),
                                  .remote = remote,
                                  .key = key,
                                  .atomic = atomic,
                                  .operand = word_at(operand, descriptor),
                                  .expected = expected ? word_at(expected, expected_descriptor) : 0};
    return post(ep, &(struct posting){operation, address, result_descriptor, FI_READ, 0});
}

static ssize_t fetch_atomic(struct fid_ep *ep, const void *operand, size_t count, void *descriptor,
                            void *result, void *result_descriptor, fi_addr_t address, uint64_t remote,
                            uint64_t key, enum fi_datatype type, enum fi_op atomic, void *context)
{
    return compare_atomic(ep, operand, count, descriptor, NULL, NULL, result, result_descriptor, address,
                          remote, key, type, atomic, context);
}

static int is_valid(struct fid_ep *ep, enum fi_datatype type, enum fi_op atomic, size_t *count)
{
    (void)ep;
    *count = 1;
    bool is_modelled = type == FI_UINT64 && (atomic == FI_SUM || atomic == FI_CSWAP);
    return is_modelled && checker.info->caps & FI_ATOMIC ? 0 : -FI_EOPNOTSUPP;
}

struct fi_ops_msg message_operations = {sizeof message_operations, .recv = receive, .sendmsg = send_message,
                                        .inject = inject};
struct fi_ops_rma access_operations = {sizeof access_operations, .readmsg = get, .writemsg = put};
struct fi_ops_atomic atomic_operations = {sizeof atomic_operations, .readwrite = fetch_atomic,
                                          .compwrite = compare_atomic, .readwritevalid = is_valid,
                                          .compwritevalid = is_valid};
