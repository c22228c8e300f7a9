/* The peers: their places in the address vector, their failures, and letting go of them. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "os/clock.h"
#include "transport/ofi/module/endpoint.h"

/* Longer than a card takes to give up on a peer, by default. */
#define DRAIN_LIMIT (10 * SECOND)
#define DRAIN_STEP (200 * MICROSECOND)

struct list waiting_handles;

static struct list connected;
static struct list lingering; /* disconnected, but the provider still has requests */

static struct fabric_handle *handle_at(struct link *link)
{
    return CONTAINER_OF(link, struct fabric_handle, link);
}

/* Not every provider counts how often an address was inserted, so a new handle takes over that of a
 * disconnected one. */
static bool inherit_address(struct fabric_handle *handle)
{
    for (struct link *link = lingering.first; link; link = link->next) {
        struct fabric_handle *old = handle_at(link);
        if (old->address != FI_ADDR_NOTAVAIL && memcmp(old->name, handle->name, ofi.address_length) == 0) {
            handle->address = old->address;
            old->address = FI_ADDR_NOTAVAIL;
            return true;
        }
    }
    return false;
}

const char *connect_to(const void *address, size_t length, bool is_on_this_host, void *peer,
                       struct fabric_handle **result)
{
    (void)is_on_this_host;
    if (!ofi.ep)
        return "libfabric's endpoint has been closed";
    if (length != ofi.address_length)
        return "its address is of another kind";
    struct fabric_handle *handle = malloc(sizeof *handle + length);
    if (!handle)
        return "out of memory";
    *handle = (struct fabric_handle){.peer = peer, .inject_limit = ofi.inject_limit};
    memcpy(handle->name, address, length);
    if (!inherit_address(handle) && fi_av_insert(ofi.av, handle->name, 1, &handle->address, 0, NULL) != 1) {
        free(handle);
        return "libfabric does not take its address";
    }
    list_append(&connected, &handle->link);
    *result = handle;
    return NULL;
}

void handle_set_waiting(struct fabric_handle *handle, bool is_waiting)
{
    if (is_waiting != handle->is_waiting)
        (is_waiting ? list_append : list_remove)(&waiting_handles, &handle->waiting);
    handle->is_waiting = is_waiting;
    handle->inject_limit = is_waiting || handle->failure ? 0 : ofi.inject_limit;
}

/* The next `progress` fails its queue, and tells of it. */
void handle_fail(struct fabric_handle *handle, const char *reason)
{
    if (handle->failure)
        return;
    handle->failure = reason;
    handle_set_waiting(handle, true);
}

void handles_fail_all(const char *reason)
{
    for (struct link *link = connected.first; link; link = link->next)
        handle_fail(handle_at(link), reason);
}

void handles_confirm_all(void)
{
    for (struct link *link = connected.first; link; link = link->next)
        confirm_messages(handle_at(link));
}

void handle_collect(struct fabric_handle *handle)
{
    if (handle->peer || handle->requests.first)
        return;
    if (ofi.ep && handle->address != FI_ADDR_NOTAVAIL)
        fi_av_remove(ofi.av, &handle->address, 1, 0);
    list_remove(&lingering, &handle->link);
    free(handle);
}

/* Closing the endpoint is the one way that libfabric has to take back an operation. It loses every peer.
 * Slingshot refuses while regions are bound to it, and then only the card's own timeout ends the operation.
 */
static bool give_up_endpoint(void)
{
    if (fi_close(&ofi.ep->fid) != 0)
        return false;
    ofi.ep = NULL;
    handles_fail_all("libfabric had to be closed, to end a transfer with a lost process");
    for (struct link *link = connected.first; link; link = link->next)
        requests_fail(handle_at(link), true);
    return true;
}

/* The provider may write to the program's buffers until it has ended the accesses to them. The time is
 * counted in steps, so a job that is stopped does not use it up. */
static void drain(const struct fabric_handle *handle)
{
    for (int64_t left = DRAIN_LIMIT; handle->posted_directly > 0;) {
        receives_post();
        if (take_completions(true))
            continue;
        nanosleep(&(struct timespec){.tv_nsec = DRAIN_STEP}, NULL);
        left -= DRAIN_STEP;
        if (left <= 0 && !give_up_endpoint())
            left = DRAIN_LIMIT;
    }
}

void disconnect(struct fabric_handle *handle)
{
    handle_fail(handle, "it has been disconnected");
    requests_fail(handle, false);
    drain(handle);
    handle_set_waiting(handle, false);
    handle->peer = NULL;
    list_remove(&connected, &handle->link);
    list_append(&lingering, &handle->link);
    handle_collect(handle);
}
