/* The end of a send or an access that UCX could not finish at once. */
#include "transport/ucx/module/internal.h"

bool ucx_is_done(struct fabric_operation *operation)
{
    ucs_status_t status = operation->request ? ucp_request_check_status(operation->request) : UCS_OK;
    if (status == UCS_INPROGRESS)
        return false;
    if (status != UCS_OK)
        operation->failure = ucs_status_string(status);
    ucx_abandon(operation);
    return true;
}

/* Freeing a request that is under way would cancel its callback. */
void ucx_abandon(struct fabric_operation *operation)
{
    struct request_state *request = operation->request;
    if (request && request->has_callback && ucp_request_check_status(request) == UCS_INPROGRESS)
        request->is_abandoned = true;
    else if (request)
        ucp_request_free(request);
    operation->request = NULL;
}
