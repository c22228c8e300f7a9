/* The buffers in which messages arrive. One goes back to the provider at the next poll, by when the program
 * has had its message and may have answered. */
#include <stdlib.h>
#include <string.h>

#include "transport/ofi/module/endpoint.h"

/* A card has only these to put messages in. Rxm takes in 32 at a poll, and piles up those that find none. */
enum { RECEIVE_BYTES = 2 * MIB, RECEIVE_LIMIT = 256 };

struct receive {
    struct context context;
    char *bytes;
    struct receive *next;
};

struct kept_message {
    struct link link;
    size_t length;
    _Alignas(8) char bytes[];
};

static struct {
    struct receive *unposted;
    struct list kept;
    size_t capacity;
    void *descriptor;
    struct receive all[RECEIVE_LIMIT];
} receives;

static void set_aside(struct receive *receive)
{
    receive->next = receives.unposted;
    receives.unposted = receive;
}

int receives_post(void)
{
    for (struct receive *receive; (receive = receives.unposted); receives.unposted = receive->next) {
        ssize_t result = fi_recv(ofi.ep, receive->bytes, receives.capacity, receives.descriptor,
                                 FI_ADDR_UNSPEC, &receive->context);
        if (unlikely(result != 0))
            return (int)result;
    }
    return 0;
}

int receives_open(void)
{
    receives.unposted = NULL;
    receives.capacity = ofi.prefix + ofi.message_limit + MESSAGE_OVERHEAD;
    size_t stride = round_up(receives.capacity, CACHE_LINE);
    size_t count = ofi.traits->receives ? (size_t)ofi.traits->receives : RECEIVE_BYTES / stride;
    count = minimum(minimum(count, RECEIVE_LIMIT), maximum(ofi.info->rx_attr->size, 1));
    int error;
    char *bytes = buffers_allocate(count * stride, &receives.descriptor, &error);
    if (!bytes)
        return error;
    for (size_t index = count; index-- > 0;) {
        receives.all[index] = (struct receive){.context.is_receive = true, .bytes = bytes + index * stride};
        set_aside(&receives.all[index]);
    }
    error = receives_post();
    return error == -FI_EAGAIN ? 0 : error;
}

static inline void deliver(const char *message, size_t length)
{
    size_t label_length = length > 0 ? (uint8_t)message[length - 1] : 0;
    if (likely(label_length > 0 && label_length < length))
        ofi.user->arrived(message, label_length, message + label_length, length - label_length - 1);
}

/* Without memory for a copy it is lost, and which peer has a gap cannot be told. */
static NEVER_INLINE void keep(const char *message, size_t length)
{
    struct kept_message *kept = malloc(sizeof *kept + length);
    if (!kept) {
        handles_fail_all("out of memory for a message");
        return;
    }
    kept->length = length;
    memcpy(kept->bytes, message, length);
    list_append(&receives.kept, &kept->link);
}

void receive_complete(struct context *context, size_t length, bool is_deferred)
{
    struct receive *receive = CONTAINER_OF(context, struct receive, context);
    set_aside(receive);
    if (unlikely(length <= ofi.prefix || length > receives.capacity))
        return;
    if (unlikely(is_deferred))
        keep(receive->bytes + ofi.prefix, length - ofi.prefix);
    else
        deliver(receive->bytes + ofi.prefix, length - ofi.prefix);
}

bool receives_are_kept(void)
{
    return receives.kept.first;
}

void receives_deliver_kept(void)
{
    for (struct link *link; (link = receives.kept.first);) {
        struct kept_message *kept = CONTAINER_OF(link, struct kept_message, link);
        list_remove(&receives.kept, link);
        deliver(kept->bytes, kept->length);
        free(kept);
    }
}
