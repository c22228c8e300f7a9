/* Opens and closes UCX's endpoints. */
#include <stdlib.h>

#include "transport/ucx/module/internal.h"

static void take_failure(void *argument, ucp_ep_h unused, ucs_status_t status)
{
    (void)unused;
    const struct fabric_handle *handle = argument;
    if (handle->peer)
        ucx.user->failed(handle->peer, ucs_status_string(status));
}

/* A message that the receiver drops has two uses. UCX maps a local peer's buffers at the first one that is
 * too long for its queue, which fails if the peer has exited by then. And before 1.14, UCX fails an assertion
 * if it closes an endpoint that the peer has not answered, which is so while this message has not left. */
static void send_first(struct fabric_handle *handle)
{
    static const char padding[512];
    if (handle->is_on_this_host || ucx_is_older_than(14))
        handle->first_send = ucx_send(handle, NULL, 0, padding, sizeof padding);
}

/* The new protocols fail an endpoint that survives its peer's failure if it is given an atomic, and abort on
 * any other that fails with one waiting. Where a card serves gets and puts, the peer need not poll, so
 * atomics in software will not do. */
static bool offers_atomics(const struct fabric_handle *handle)
{
    if (ucx.card_domains)
        return !ucx.has_new_protocols && ucx_has_atomic_lane(handle->endpoint);
    return !ucx.has_new_protocols || handle->is_on_this_host;
}

/* Asking UCX to survive a peer's failure rules out its shared-memory transports, so a local peer does
 * without. It still gets the handler: lacking one, UCX aborts when a copy from a dead process fails. */
const char *ucx_connect(const void *address, size_t length, bool is_on_this_host, void *peer,
                        struct fabric_handle **result)
{
    (void)length;
    struct fabric_handle *handle = malloc(sizeof *handle);
    if (!handle)
        return "out of memory";
    *handle = (struct fabric_handle){.peer = peer, .is_on_this_host = is_on_this_host};
    ucp_ep_params_t parameters = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = address,
        .err_mode = is_on_this_host ? UCP_ERR_HANDLING_MODE_NONE : UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {take_failure, handle}};
    ucs_status_t status = ucp_ep_create(ucx.worker, &parameters, &handle->endpoint);
    if (status != UCS_OK) {
        free(handle);
        return ucx_explain("reach it", status);
    }
    send_first(handle);
    handle->has_atomics = offers_atomics(handle);

    /* In a large job, a card without DC sends datagrams alone, and UCX would serve gets in software. */
    handle->refuses_keys = ucx.card_domains && !is_on_this_host && !ucx_has_card_lane(handle->endpoint);
    *result = handle;
    return NULL;
}

/* UCX keeps an endpoint as long as the worker unless it is closed by force, which it allows only for one that
 * survives its peer's failure. The others lead to ranks of this job, so they are few. An endpoint that
 * has not been answered holds only copies of greetings. */
void ucx_disconnect(struct fabric_handle *handle)
{
    static const ucp_request_param_t by_force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};
    handle->peer = NULL;
    bool is_answered = ucx_is_done(&handle->first_send);
    ucx_abandon(&handle->first_send);
    if (handle->is_on_this_host || !is_answered)
        return;
    struct fabric_operation closing = ucx_operation_of(ucp_ep_close_nbx(handle->endpoint, &by_force), false);
    ucx_abandon(&closing);
    free(handle);
}
