/* Starts the fabric, polls it, and presents it to the engine and to the network layer. */
#include "transport/fabric/fabric.h"

#include <limits.h>
#include <stdio.h>

#include "base/siphash.h"
#include "boot/boot.h"
#include "boot/install_path.h"
#include "os/large_stack.h"
#include "transport/fabric/endpoint.h"
#include "transport/fabric/registration_cache.h"

enum { POLLS_TO_CATCH_UP = 256 };

const struct fabric_library *fabric_libraries[FABRIC_LIBRARY_LIMIT];
struct fabric_choice fabric_choice;
struct fabric_port fabric_port;
struct fabric_counters fabric_counters;
const struct fabric_provider *provider;
struct writer own_fabric_address;

static struct {
    bool was_tried;
    struct watch watch;
    bool is_flushing;
    bool may_serve_accesses;
    int64_t early_until; /* see fabric_wake_up */
    int64_t sleep_limit; /* see fabric_prepare_sleep */
} state;

/* The poll that follows does the work. */
static void wake_only(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
}

static void take_failure(void *endpoint, const char *reason)
{
    fabric_endpoint_fail(endpoint, reason);
}

static void adopt_port(void)
{
    put_wide(&own_fabric_address,
             siphash((struct token){0}, fabric_port.network, strlen(fabric_port.network)).words[0]);
    put_raw(&own_fabric_address, fabric_port.address, fabric_port.address_length);
    state.watch = (struct watch){fabric_port.descriptor, wake_only};
    if (own_fabric_address.failed ||
        (fabric_port.descriptor >= 0 && watch_start(&state.watch, EPOLLIN | EPOLLET) != MPI_SUCCESS))
        error_fatal("out of memory for starting %s", fabric_choice.library->title);
    provider = fabric_port.provider;
    fabric_transport.name = fabric_choice.library->name;
    fabric_transport.eager_limit = (int64_t)fabric_port.eager_limit;
    fabric_transport.segment_bytes = (int64_t)fabric_port.segment_bytes;
    fabric_transport.remote_access = fabric_accesses_open();
}

static int start(void *unused)
{
    (void)unused;
    static struct fabric_user user;
    static char folder[PATH_MAX];
    user = (struct fabric_user){.job_size = boot.job->size,
                                .local_rank = boot.local_rank,
                                .local_size = boot.local_size,
                                .tolerates_faults = boot.tolerates_faults,
                                .arrived = fabric_take_message,
                                .failed = take_failure};
    int error = install_path("lib/dunlin", folder);
    if (!error)
        fabric_choose(fabric_libraries, folder, &user, &fabric_port, &fabric_choice);
    if (fabric_choice.library)
        adopt_port();
    return error;
}

bool fabric_was_tried(void)
{
    return state.was_tried;
}

int fabric_start(void)
{
    bool was_tried = state.was_tried;
    state.was_tried = true;
    return was_tried ? MPI_SUCCESS : large_stack_call(start, NULL);
}

static enum fabric_offer own_offer(void)
{
    (void)fabric_start();
    if (!provider)
        return FABRIC_UNABLE;
    return settings.transports ? FABRIC_NAMED : FABRIC_ABLE;
}

static struct reader own_address(void)
{
    return reader_of(own_fabric_address.bytes, own_fabric_address.length);
}

const struct remote_access *fabric_remote_access(void)
{
    return fabric_transport.remote_access;
}

static int make_progress(void *unused)
{
    (void)unused;
    bool has_progressed = provider->progress() || state.may_serve_accesses;
    state.may_serve_accesses = false;
    if (unlikely(fabric_greetings.first))
        has_progressed |= fabric_serve_greetings();
    if (fabric_busy_endpoints.first)
        has_progressed |= fabric_serve_busy_endpoints();
    if (has_progressed)
        state.sleep_limit = 0;
    else
        registration_cache_poll();
    return has_progressed;
}

/* UCX answers a new connection from inside its progress call, with over 26 KiB of stack. */
static bool fabric_poll(void)
{
    return provider &&
           (likely(large_stack_is_current()) ? make_progress(NULL) : large_stack_call(make_progress, NULL));
}

/* The limit keeps other traffic from holding the caller. */
void fabric_catch_up(void)
{
    for (int polls = 0; polls < POLLS_TO_CATCH_UP && fabric_poll(); polls++)
        continue;
}

static bool is_sending(const struct fabric_endpoint *endpoint)
{
    return endpoint->send_count > 0 || endpoint->accesses.first;
}

/* A send that is complete needs this process to live, so only the library's last flush waits for more. */
static bool flush_for_exit(void)
{
    state.is_flushing = !fabric_flush_for_exit();
    if (!state.is_flushing)
        registration_cache_clear();
    return !state.is_flushing;
}

static int explain_named_failure(void)
{
    for (int index = 0; index < FABRIC_LIBRARY_LIMIT; index++)
        if (fabric_choice.failures[index][0])
            return fail(MPI_ERR_OTHER, "DUNLIN_TRANSPORTS names %s, but %s", fabric_libraries[index]->name,
                        fabric_choice.failures[index]);
    return MPI_SUCCESS;
}

static int fabric_open(void)
{
    static const struct fabric fabric = {.offer = own_offer,
                                         .address = own_address,
                                         .connect = fabric_connect,
                                         .stream_opened = fabric_stream_opened,
                                         .control_arrived = fabric_control_arrived,
                                         .is_sending = is_sending,
                                         .is_drained = fabric_is_drained,
                                         .catch_up = fabric_catch_up,
                                         .stop_sending = fabric_endpoint_stop_sending,
                                         .cut = fabric_endpoint_cut,
                                         .destroy = fabric_endpoint_destroy,
                                         .flush_for_exit = flush_for_exit,
                                         .resume = fabric_resume};
    net_callbacks.fabric = &fabric;
    if (!(settings_named_transports() & TRANSPORT_FABRICS))
        return MPI_SUCCESS;
    int error = fabric_start();
    return error || provider ? error : explain_named_failure();
}

static bool fabric_attach(struct peer *peer)
{
    const struct connection *connection = connection_find(peer->process);
    if (!connection || !connection->endpoint || !connection->endpoint->is_attached)
        return false;
    peer->link = connection->endpoint;
    return true;
}

/* Not every provider wakes a sender when it has room again. One that does gets in software sends when it
 * answers, which only follows traffic, so for registered memory alone the sleeps get longer while nothing
 * happens. */
static int64_t fabric_prepare_sleep(void)
{
    int64_t limit = provider ? provider->prepare_sleep() : FOREVER;
    if (state.is_flushing || fabric_busy_endpoints.first)
        return earlier(limit, MILLISECOND);
    if (registrations_in_use == 0 || fabric_port.is_offloaded)
        return limit;
    state.sleep_limit = minimum(maximum(2 * state.sleep_limit, MILLISECOND), SECOND);
    state.early_until = clock_now() + earlier(limit, MILLISECOND);
    return earlier(limit, state.sleep_limit);
}

/* A provider may serve a peer's get or put in software and report nothing. A sleep that ends at once is the
 * only sign of that, and counts as progress, or the rank would have to be woken for each access. */
static void fabric_wake_up(void)
{
    state.may_serve_accesses = state.early_until && clock_now() < state.early_until;
    state.early_until = 0;
}

struct transport fabric_transport = {
    .send_depth = FABRIC_SEND_DEPTH,
    .deserves_own_polls = true,
    .open = fabric_open,
    .attach = fabric_attach,
    .send = fabric_send,
    .send_at_once = fabric_send_at_once,
    .poll = fabric_poll,
    .prepare_sleep = fabric_prepare_sleep,
    .wake_up = fabric_wake_up,
};
