/* Messages are UCX's active messages, with the label as their header. They are always eager, since the engine
 * has the only rendezvous, and always in the host's memory, which spares UCX from asking a GPU's driver. */
#include <stdlib.h>
#include <string.h>

#include "transport/ucx/module/internal.h"

enum { MESSAGE_ID = 0, MESSAGE_FIELDS = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE };

static const ucp_request_param_t eager = {
    .op_attr_mask = MESSAGE_FIELDS, .flags = UCP_AM_SEND_FLAG_EAGER, .memory_type = UCS_MEMORY_TYPE_HOST};

static ucs_status_t take_message(void *unused, const void *label, size_t label_length, void *data,
                                 size_t length, const ucp_am_recv_param_t *parameters)
{
    (void)unused;
    (void)parameters;
    if (label_length > 0)
        ucx.user->arrived(label, label_length, data, length);
    return UCS_OK;
}

ucs_status_t ucx_receive_messages(void)
{
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                    UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
                                      .id = MESSAGE_ID,
                                      .flags = UCP_AM_FLAG_WHOLE_MSG,
                                      .cb = take_message};
    return ucp_worker_set_am_recv_handler(ucx.worker, &handler);
}

struct fabric_operation ucx_send(struct fabric_handle *handle, const void *label, size_t label_length,
                                 const void *data, size_t length)
{
    return ucx_operation_of(
        ucp_am_send_nbx(handle->endpoint, MESSAGE_ID, label, label_length, data, length, &eager), false);
}

bool ucx_send_at_once(struct fabric_handle *handle, const void *label, size_t label_length, const void *data,
                      size_t length)
{
    static const ucp_request_param_t at_once = {.op_attr_mask =
                                                    MESSAGE_FIELDS | UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL,
                                                .flags = UCP_AM_SEND_FLAG_EAGER,
                                                .memory_type = UCS_MEMORY_TYPE_HOST};
    return ucp_am_send_nbx(handle->endpoint, MESSAGE_ID, label, label_length, data, length, &at_once) == NULL;
}

static void free_copy(void *request, ucs_status_t status, void *copy)
{
    (void)status;
    ucp_request_free(request);
    free(copy);
}

const char *ucx_send_copy(struct fabric_handle *handle, const void *label, size_t label_length,
                          const void *data, size_t length)
{
    char *copy = malloc(label_length + length);
    if (!copy)
        return "out of memory";
    memcpy(copy, label, label_length);
    if (length > 0)
        memcpy(copy + label_length, data, length);
    ucp_request_param_t parameters = eager;
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    parameters.cb.send = free_copy;
    parameters.user_data = copy;
    struct fabric_operation sending =
        ucx_operation_of(ucp_am_send_nbx(handle->endpoint, MESSAGE_ID, copy, label_length,
                                         copy + label_length, length, &parameters),
                         true);
    if (!sending.request)
        free(copy);
    return sending.failure;
}
