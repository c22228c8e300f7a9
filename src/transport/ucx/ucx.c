/* Starts UCX, polls it, and presents it to the engine and to the network layer. */
#include "transport/ucx/ucx.h"

#include <limits.h>

#include "boot/install_path.h"
#include "os/clock.h"
#include "os/large_stack.h"
#include "transport/ucx/devices.h"
#include "transport/ucx/endpoint.h"
#include "transport/ucx/load.h"

enum { POLLS_TO_CATCH_UP = 256 };

const struct ucx_module *ucx;
struct ucx_worker ucx_worker;

static struct {
    bool was_tried;
    enum fabric_offer offer;
    const char *failure;
    struct watch watch;
    bool is_flushing;
    int64_t sleep_limit; /* see ucx_prepare_sleep */
} state;

/* The poll that follows does the work. */
static void wake_only(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
}

static const char *start(void)
{
    static char folder[PATH_MAX];
    if (install_path("lib/dunlin", folder) != MPI_SUCCESS)
        return "the library cannot find its own folder";
    const char *failure = ucx_load(folder, ucx_take_message, &ucx, &ucx_worker);
    if (failure)
        return failure;
    state.watch = (struct watch){ucx_worker.descriptor, wake_only};
    return watch_start(&state.watch, EPOLLIN | EPOLLET) ? "UCX's descriptor cannot be watched" : NULL;
}

static int try_to_start(void *unused)
{
    (void)unused;
    state.failure = start();
    if (!state.failure)
        state.offer = ucx_is_named() ? FABRIC_NAMED : FABRIC_ABLE;
    return 0;
}

static enum fabric_offer own_offer(void)
{
    if (state.was_tried)
        return state.offer;
    state.was_tried = true;
    if (ucx_is_named() || (!settings.transports && host_lists_rdma_device()))
        large_stack_call(try_to_start, NULL);
    return state.offer;
}

static int make_progress(void *unused)
{
    (void)unused;
    bool has_progressed = ucx->progress();
    if (ucx_busy_endpoints.first)
        has_progressed |= ucx_endpoints_serve_busy();
    if (has_progressed)
        state.sleep_limit = 0;
    return has_progressed;
}

/* UCX answers a new connection from inside its progress call, with over 26 KiB of stack. */
static bool ucx_poll(void)
{
    return ucx_has_had_endpoints && large_stack_call(make_progress, NULL);
}

/* The limit keeps other traffic from holding the caller. */
static void catch_up(void)
{
    for (int polls = 0; polls < POLLS_TO_CATCH_UP && ucx_poll(); polls++)
        continue;
}

static bool is_sending(const struct fabric_endpoint *endpoint)
{
    return endpoint->send_count > 0 || endpoint->accesses.first;
}

/* A send that UCX has completed needs this process to live, but not to poll, so only the library's last flush
 * waits for it. */
static bool flush_for_exit(void)
{
    state.is_flushing = !ucx_endpoints_flush();
    return !state.is_flushing;
}

static int ucx_open(void)
{
    static const struct fabric fabric = {.offer = own_offer,
                                         .create = ucx_endpoint_create,
                                         .control_arrived = ucx_endpoint_control_arrived,
                                         .is_sending = is_sending,
                                         .is_drained = ucx_endpoint_is_drained,
                                         .catch_up = catch_up,
                                         .stop_sending = ucx_endpoint_stop_sending,
                                         .cut = ucx_endpoint_cut,
                                         .destroy = ucx_endpoint_destroy,
                                         .flush_for_exit = flush_for_exit};
    net_callbacks.fabric = &fabric;
    if (ucx_is_named() && own_offer() == FABRIC_UNABLE)
        return fail(MPI_ERR_OTHER, "DUNLIN_TRANSPORTS names ucx, but %s", state.failure);
    return MPI_SUCCESS;
}

static bool ucx_attach(struct peer *peer)
{
    const struct connection *connection = connection_find(peer->process);
    if (!connection || !connection->endpoint || !connection->endpoint->is_attached)
        return false;
    peer->link = connection->endpoint;
    return true;
}

/* Not every UCX transport wakes a sender when it has room again. UCX itself sends when it answers a get,
 * which only follows traffic, so for registered memory alone the sleeps get longer while nothing happens. */
static int64_t ucx_prepare_sleep(void)
{
    if (!ucx_has_had_endpoints)
        return FOREVER;
    if (!ucx->arm())
        return 0;
    if (state.is_flushing || ucx_busy_endpoints.first)
        return MILLISECOND;
    state.sleep_limit = minimum(maximum(2 * state.sleep_limit, MILLISECOND), SECOND);
    return ucx_registration_count > 0 ? state.sleep_limit : FOREVER;
}

const struct transport ucx_transport = {
    .name = "ucx",
    .eager_limit = 32 * KIB,
    .segment_bytes = 64 * KIB,
    .send_depth = UCX_SEND_DEPTH,
    .deserves_own_polls = true,
    .open = ucx_open,
    .attach = ucx_attach,
    .send = ucx_send,
    .send_at_once = ucx_send_at_once,
    .poll = ucx_poll,
    .prepare_sleep = ucx_prepare_sleep,
    .remote_access = &ucx_remote_access,
};
