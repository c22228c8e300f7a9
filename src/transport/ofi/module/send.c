/* Sends messages. The provider never gets the sender's memory. */
#include <stdlib.h>
#include <string.h>

#include "transport/ofi/module/endpoint.h"

/* A longer message may need this process's polls to get through, so its send is done only when it has. */
enum { LONGEST_RELEASED_EARLY = 16 * KIB };

/* It spares the call of memcpy for the shortest. */
static ALWAYS_INLINE void copy_short(char *to, const char *from, size_t length)
{
    if (likely(length >= 8 && length <= 16)) {
        memcpy(to, from, 8);
        memcpy(to + length - 8, from + length - 8, 8);
    } else if (length > 0) {
        memcpy(to, from, length);
    }
}

static ALWAYS_INLINE void assemble(char *message, const void *label, size_t label_length, const void *data,
                                   size_t length)
{
    copy_short(message, label, label_length);
    copy_short(message + label_length, data, length);
    message[label_length + length] = (char)label_length;
}

bool send_at_once(struct fabric_handle *handle, const void *label, size_t label_length, const void *data,
                  size_t length)
{
    char message[INJECT_LIMIT];
    size_t total = label_length + length + 1;
    if (total > handle->inject_limit)
        return false;
    assemble(message, label, label_length, data, length);
    handle->has_unconfirmed_messages = true;
    return fi_inject(ofi.ep, message, total, handle->address) == 0;
}

static ssize_t post_message(struct request *request)
{
    size_t length = request->piece.iov_len;
    if (!request->buffer) {
        if (!(request->buffer = buffer_take(length)))
            return -FI_EAGAIN;
        memcpy(request->buffer->bytes + ofi.prefix, request->spilled, length - ofi.prefix);
    }
    request->piece.iov_base = request->buffer->bytes;
    struct fi_msg message = {.msg_iov = &request->piece,
                             .desc = &request->buffer->descriptor,
                             .iov_count = 1,
                             .addr = request->handle->address,
                             .context = &request->context};
    ssize_t result = fi_sendmsg(ofi.ep, &message, request->flags | FI_COMPLETION);
    request->is_released = result == 0 && length <= LONGEST_RELEASED_EARLY;
    return result;
}

/* A message that must wait does so in ordinary memory, of which there is more. */
static struct fabric_operation start_message(struct fabric_handle *handle, const void *label,
                                             size_t label_length, const void *data, size_t length,
                                             uint64_t flags)
{
    size_t total = label_length + length + 1;
    struct buffer *buffer = may_post(handle) ? buffer_take(ofi.prefix + total) : NULL;
    char *spilled = buffer ? NULL : malloc(total);
    struct request *request = buffer || spilled ? request_make(handle, post_message) : NULL;
    if (!request) {
        if (buffer)
            buffer_give_back(buffer);
        free(spilled);
        return (struct fabric_operation){.failure = "out of memory"};
    }
    assemble(buffer ? buffer->bytes + ofi.prefix : spilled, label, label_length, data, length);
    request->buffer = buffer;
    request->spilled = spilled;
    request->piece.iov_len = ofi.prefix + total;
    request->flags = flags;
    return request_start(request);
}

/* Where messages may be injected, one acknowledgement at a flush stands for all. */
struct fabric_operation send_message(struct fabric_handle *handle, const void *label, size_t label_length,
                                     const void *data, size_t length)
{
    if (send_at_once(handle, label, label_length, data, length))
        return (struct fabric_operation){0};
    handle->has_unconfirmed_messages = ofi.inject_limit > 0;
    return start_message(handle, label, label_length, data, length,
                         ofi.inject_limit > 0 ? FI_INJECT_COMPLETE : FI_TRANSMIT_COMPLETE);
}

const char *send_copy(struct fabric_handle *handle, const void *label, size_t label_length, const void *data,
                      size_t length)
{
    if (length > ofi.message_limit)
        return "the message is too long for the provider";
    struct fabric_operation sending = send_message(handle, label, label_length, data, length);
    abandon(&sending);
    return sending.failure;
}

/* The receiver drops a message without a label. */
void confirm_messages(struct fabric_handle *handle)
{
    if (!handle->has_unconfirmed_messages)
        return;
    struct fabric_operation sending = start_message(handle, NULL, 0, NULL, 0, FI_TRANSMIT_COMPLETE);
    handle->has_unconfirmed_messages = false;
    abandon(&sending);
    if (sending.failure)
        handle_fail(handle, sending.failure);
}
